"""Programs that run in a child process, where native code can be killed and cannot write to the terminal."""
