"""`fastcache=True`: a new process skips a trace, once it has replayed and compared its reads and calls."""
