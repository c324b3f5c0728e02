import signal

# A shell's background job ignores Ctrl-C and hands that on, but some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)
