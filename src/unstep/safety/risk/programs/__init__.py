"""What each program does with its arguments: the rule data, and code for what data cannot say."""
