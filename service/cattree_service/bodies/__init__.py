"""Reading JSON requests, the same way in the API process and in a child process."""
