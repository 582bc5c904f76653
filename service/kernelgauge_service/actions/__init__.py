"""What the server does besides judging: it has agents measure, notifies people, and makes an admin's changes."""
