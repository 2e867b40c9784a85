"""The clocks other than run time: calls, compiles and start-up."""
