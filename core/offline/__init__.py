"""Work on files, with no broker."""
