"""The server as a process: start-up, workers, signals, ports and logs."""
