"""Where tables come from: files, folders, URLs and the inbox."""
