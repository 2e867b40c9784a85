import sys

from .program import Program

print(Program(int(sys.argv[1])).source)
