"""What people call things.

A name may order our guesses, or turn a fault into `inconclusive`. It never grants a pass, except
as a loss's target or a mask.
"""

import functools
import re


class Names:
    """A set of spellings, given as patterns over snake case: `"dLdY" in UPSTREAM`."""

    def __init__(self, patterns: str) -> None:
        self.spellings = patterns.split()
        self._patterns = [re.compile(pattern) for pattern in self.spellings]
        self.rank = functools.cache(self._rank)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.rank(name) < len(self._patterns)

    def _rank(self, name: str) -> int:
        """The place of the first pattern that matches. Earlier patterns are better evidence."""
        matches = (i for i, pattern in enumerate(self._patterns) if pattern.fullmatch(snake(name)))
        return next(matches, len(self._patterns))


def snake(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower().strip("_")


# Methods
FORWARD = Names(r"forward forward_?(pass|prop\w*|step) feed_?forward f_?prop fwd propagate")
VALUE = Names(
    r"""fn func function f activation(_function)? activate (compute_|calc\w*_|get_)?(loss|cost)
    value compute calc(ulate)? eval(uate)? apply call predict (get_)?output"""
)
BACKWARD = Names(r"backwards? backwards?_?(pass|prop\w*|step) back_?(prop\w*|pass) b_?prop bwd vjp")
DERIVATIVE = Names(
    r"""((compute|calc\w*|get|loss|cost)_)?(grad(ient)?s?|deriv(ative|ate)?|jac(obian)?)
    (f|fn|func|function|loss|activation)_?(prime|grad(ient)?|deriv(ative)?) (apply_)?derivative
    prime diff(erentiate)? d(_?(f|fn|func|loss))? der"""
)
INVERSE = Names(r"inv(erse)?(_\w+)?")
PARAMETER_GRADIENTS = Names(r"\w*grad\w*(param|weight)\w* \w*(param|weight)\w*grad\w*")
UPDATE = Names(r"update(_(param\w*|weights))? step optimi[sz]e apply_(grad|update)\w*")
SHAPE_SETTER = Names(r"set_(input_)?(shape|size|dim)s?")
INITIALISER = Names(r"build set_?up init(iali[sz]e)?(_(param\w*|weights|layer))? compile")
RESET = Names(r"(zero|clear|flush|reset)_?grad\w* (clear|reset)_(cache|states?)")

# Arguments of a backward
UPSTREAM = Names(
    r"""(\w+_)?(grad\w*|errors?|deltas?|deriv\w*|cotangents?|adjoint|upstream|sensitivity)(_\w+)?
    d(_\w+|[a-z]\d?|out\w*|next\w*|values|top|loss\w*|[lecj]d\w+|hs|xs|ys)? g(_?[yz]s?|_?out\w*)?
    d[a-z]_(next|out\w*|t) (top|out\w*)_diff err \w+_?bar"""
)
CACHE = Names(r"(\w+_)?caches? ctx context saved\w* memo(ry)? res(iduals)? state tape")
CONTEXT = Names(r"ctx context")
RATE = Names(r"l(earn(ing)?)?_?r(ate)? eta step_size")
OPTIMIZER = Names(r"(\w+_)?optimi[sz]er (\w+_)?opt(im)?")
DERIVATIVE_FLAG = Names(r"(is_|return_)?(der(iv(ative|ate)?|ive)?|prime|grad(ient)?|backward) dx?")

# Arrays
DATA = Names(r"x\w? z a(_prev)? (\w+_)?in(puts?)?(_\w+)? data images? net logits? scores?")
OUTPUT = Names(r"[yas] out (\w+_)?outputs? activat(ed|ions?)\w* fx sig\w* probs?")
PREDICTION = Names(r"\w*(pred|hat|logit|score|prob|estim|out)\w* [ahop] al")
TARGET = Names(
    r"\w*(true|truth|target|label|actual|expected|desired|gold|real|answer|correct)\w* ts? gt ys?"
)
# The only names that excuse an argument from having a gradient. Each must be its whole name.
SAYS_TARGET = Names(
    r"""((y|true|class|soft|one_?hot|gt|batch)_)?(target|label)s?
    (target|label)s?_(ids?|idx|one_?hot|out(puts?)?|values?)
    (true|actual|expected|desired|correct)(_(ys?|out(puts?)?|values?))?
    ys?_?(true|real|actual|gt|one_?hot|batch) (ground_)?truth gt gold answers?"""
)
SAYS_TARGET_IN_A_LOSS = Names(r"ys? ts?")
SAYS_MASK = Names(r"(\w+_)?masks?")
OPERAND = Names(r"[a-z]\d? \w+\d other second right rhs src \w+_b")
TOKENS = Names(r"(\w+_)?(ids?|idxs?|index|indices|tokens?|words?)")
STATE = Names(r"(prev_|init\w*_)?(h|c|hidden|cell|state)(_?(0|prev|state))? a_?0")
WEIGHT = Names(r"[wu](_?\w{1,2})? (?!n_|num)\w*(weight|kernel|filter)s? theta coefs? embeddings?")
BIAS = Names(r"b(_?\w{1,2})? \w*bias(es)? gamma beta scale shift gain")
SETTINGS = Names(r"\w*param(eter)?s? config|cfg opt(ion)?s")
PARAMETER_STORE = Names(r"param(eter)?s? data value")

# What a function returns
LOSS = Names(r"\w*(loss|cost|objective)\w* j f(val|x)? val(ue)? nll energy")
GRADIENT = Names(r"\w*(grad|jac|nabla|deriv)\w* d_?\w{1,6} g")
CURVATURE = Names(r"\w*hess\w* h")

# Arguments of a formula
COEFFICIENTS = Names(r"p par(am(eter)?)?s? theta beta coef\w* w(eights)?")
COORDINATE = Names(r"[xyzt]")
TIME = Names(r"t time")
SAMPLES = Names(
    r"[txy](s|_?(data|obs\w*|train|true))? data obs\w* times? e(ndog|xog) \w*(target|label)s?"
)

# Options
TRAINING = Names(r"(is_?|in_)?train(ing)?(_?(mode|flg|flag|phase))?")
INFERENCE = Names(r"(is_?)?(test(ing)?|eval(uation)?|inference|predict(ing)?)(_?(mode|flg|flag))?")
TRAINABLE = Names(r"(is_)?(train|learn)able requires_grad")
MODE = Names(r"mode phase")
SEED = Names(r"(random_)?seed random_state")
GENERATOR = Names(r"rng generator")
WINDOW = Names(
    r"""(kernel|filter|pool(ing)?|window|field|patch|k|f)_?(size|shape|dim|len\w*|h\w*|w\w*)(s|\d|_\w+)?
    kernel pool window [fk]"""
)
STRIDE = Names(r"strides?(_\w+)? \w+_stride dilation\w* s")
PADDING = Names(r"(zero_)?pad(ding)?(_\w+)?")
GROUPS = Names(r"(n|num)?_?(heads?|groups?) g")
AXIS = Names(r"axis")
PERMUTATION = Names(r"axes perm(utation)?")
FRACTION = Names(r"p q (\w+_)?(prob\w*|rate|ratio|momentum) (drop|keep)\w* alpha \w*slope")
EPSILON = Names(r"eps(ilon)?")
COEFFICIENT = Names(r"reg\w* lambda?\w* lam delta margin temp\w* tau beta gamma c")
LOWER_BOUND = Names(r"(\w+_)?(min|low(er)?|lo)(_\w+)?")
UPPER_BOUND = Names(r"(\w+_)?(max|high|hi|upper)(_val\w*)? threshold")
EXPONENT = Names(r"pow(er)? exp(onent)? degree order")
DECAY = Names(r"(\w+_)?(l[12]|reg\w*|decay|wd)(_\w+)?")
CLIPPING = Names(r"(grad\w*_)?clip\w* max_grad\w*")
TRUNCATION = Names(r"bptt\w* trunc\w*")
ACTIVATION = Names(r"act(ivation)?(_\w+)? nonlinearity funct?")
SHAPE = Names(r"(\w+_)?shape (in|input)_?(dims?|size)")
INPUT_SHAPE = Names(r"(in|input|x)_?(shape|dims?|size)")
WIDTHS = Names(r"(\w+_)?(sizes|dims|widths) layers architecture topology structure")
LENGTH = Names(
    r"""(n|num|nb|no|number)(_\w+)? n_?(in|out|hid)\w* d_\w+ fan_\w+ [dhmnv] in out hidden vocab
    \w*(size|dim|dimension|features|channels|units|neurons|nodes|filters|kernels|depth|width)
    (in|out)(put)?s?(_\w+)? \w+_(in|out|num|count|len|length|ch) ch_\w+ classes"""
)
CHILD = Names(r"(sub_?|inner_)?(layer|module|block) inner branch body main shortcut")
CHILDREN = Names(r"(sub_?)?(layers|modules|blocks|children) (layer|module)_list branches")


# Words within the name of a gradient
GRADIENT_WORD = Names(r"grad(ient)?s? d[lecj]? nabla deltas? deriv\w* errors? g wrt")
ABBREVIATIONS = {"weight": "w", "bia": "b", "biase": "b", "input": "x", "in": "x", "kernel": "k"}


def is_gradient(path: tuple[object, ...]) -> bool:
    """Whether a name says that it is a gradient, as `grads["w"]`, `W.grad` and `dw` do."""
    return len(stems(path)) > 1 or any(word in GRADIENT_WORD for word in _words(path))


def stems(path: tuple[object, ...]) -> set[str]:
    """What it may be the gradient of: "w" for `dW`, `dw`, `grads["W"]` and `weights_grad`."""
    bare = tuple(re.sub(r"^_*(d[LECJ]?d|d(?!ata))", "", str(key)) for key in path[-1:])
    return {stem(path), stem(path[:-1] + bare)}


def stem(path: tuple[object, ...]) -> str:
    """A name without the words that only say what kind of thing it is."""
    words = [w for w in _words(path) if w not in PARAMETER_STORE and w not in GRADIENT_WORD]
    singular = [word.removesuffix("s") if len(word) > 3 else word for word in words]
    return "".join(ABBREVIATIONS.get(word, word) for word in singular)


def _words(path: tuple[object, ...]) -> list[str]:
    return [word for key in path for word in re.findall(r"[a-z]+|\d+", snake(str(key)))]
