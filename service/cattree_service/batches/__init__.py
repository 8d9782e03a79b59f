"""What is done with the rows of a batch: cutting them into parts, reading, counting and scoring."""
