"""The `bash` and `job` tools, and the processes behind them."""
