"""What grep, glob and a wait for a job's output share."""
