"""What each kind of job does, as calls to the workers."""
