"""What people see, made from recorded results only."""
