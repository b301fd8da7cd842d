"""What adaptation gains and costs."""
