"""What the two lists of operations share."""

from hypothesis import strategies as st

from gradcheck import Spec, floats

MATRIX = floats("n m")
POSITIVE = floats("n m", min=1e-3)
UNIT = floats("n m", -0.999, 0.999)
PROBABILITY = floats("n m", 1e-3, 0.999)
SQUARE = floats("n n", -3, 3)
IMAGE = floats("batch c h w")
AXIS = st.sampled_from([0, 1, -1])
FLAG = st.booleans()
SMALL = {"n": (1, 4), "m": (1, 4)}
IMAGE_SIZES = {"batch": (1, 2), "c": (1, 3), "h": (4, 7), "w": (4, 7)}


def one_of(*values):
    return st.sampled_from(values)


class Catalogue(dict):
    """Specs by the name of their operation."""

    def __init__(self, framework):
        self.framework = framework

    def add(self, name, function, sizes=None, /, **inputs):
        assert name not in self, name
        self[name] = Spec(
            function, inputs=inputs, sizes=sizes or {}, framework=self.framework, name=name
        )

    def each(self, module, names, sizes=None, /, **inputs):
        """Functions of one module that take the same arguments, in this order."""
        prefix = module.__name__.partition(".")[2].replace("nn.functional", "F")
        for name in names.split():
            function = getattr(module, name)
            self.add(
                f"{prefix}.{name}".lstrip("."),
                lambda function=function, **values: function(*values.values()),
                sizes,
                **inputs,
            )
