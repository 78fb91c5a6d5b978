"""What workers and reducers say and decide. Nothing here opens a socket or reads a clock."""
