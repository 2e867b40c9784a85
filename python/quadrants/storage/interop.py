"""How containers exchange their elements with PyTorch and through DLPack."""


class Exchange:
    pass
