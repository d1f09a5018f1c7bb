"""How an undo is done: a request becomes moves, which the restorer makes and recovery finishes."""
