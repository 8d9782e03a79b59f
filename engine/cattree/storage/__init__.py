"""What a trained model holds, and its file."""
