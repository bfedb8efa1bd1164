from sparseops._op_caller import OpCaller


class Ops(OpCaller):
    """The server's stateless ops."""
