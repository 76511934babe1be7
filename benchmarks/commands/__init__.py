"""Times each job through the command and through Python, at two sizes."""
