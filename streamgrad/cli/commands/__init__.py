"""A file for each command. They import what they need as they run, so that help is quick."""
