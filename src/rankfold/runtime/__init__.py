"""Starting and stopping servers, and the only use of Prefect's internals."""
