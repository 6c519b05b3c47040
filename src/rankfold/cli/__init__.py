"""The `rankfold` command. Heavy libraries are imported only inside a command that needs them."""
