"""What the command line does. ``cli`` parses it, and imports these only to run a command."""
