"""The functions that `seqrec` exports and the command line calls, in a module for each command."""
