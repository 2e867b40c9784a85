"""`arch=qd.python`: kernels run statement by statement, in real Python frames, with nothing compiled."""
