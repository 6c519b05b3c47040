"""What a file does not declare: its header, its decimal separator and its columns' roles."""
