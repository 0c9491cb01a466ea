"""Every small change to a function's numbers, operators, names, arguments and statements."""

import ast
import copy

OPERATORS = {
    ast.Add: [ast.Sub, ast.Mult],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div, ast.Add],
    ast.Div: [ast.Mult, ast.FloorDiv],
    ast.FloorDiv: [ast.Mult],
    ast.Pow: [ast.Mult],
    ast.Lt: [ast.LtE, ast.Gt],
    ast.LtE: [ast.Lt, ast.GtE],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.Eq: [ast.NotEq],
    ast.In: [ast.NotIn],
}
# Names that are easily taken for one another.
FAMILIES = """
    surprise_slope valence_slope | valence_threshold write_threshold | warmup buffer replay |
    current initial | adapter initial student | buffer written | writes notes | surprise valence |
    baseline surprise | anchor alpha | a b | size_in size_out rank | min max | cos sin | q k v |
    first second | mean sum | own tokens | prompt continuation | shared cut room | choice other |
    before step | repeat_interleave repeat | zeros ones | uniform_ normal_ | sample choices
"""
LIKE = {}
for family in map(str.split, FAMILIES.split("|")):
    for name in family:
        LIKE.setdefault(name, []).extend(other for other in family if other != name)


def changed(node, **fields):
    return type(node)(**vars(node) | fields)


def variants(node):
    """What might stand in this node's place."""
    if isinstance(node, ast.stmt):
        yield ast.Pass()
    match node:
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield from (ast.Constant(value + 1), ast.Constant(value - 1))
        case ast.Constant(value=str(value)):
            yield ast.Constant("")
        case ast.BinOp():
            yield from (node.left, node.right)
            yield from (changed(node, op=other()) for other in OPERATORS.get(type(node.op), []))
        case ast.UnaryOp():
            yield node.operand
        case ast.Compare(ops=[op]):
            yield from (changed(node, ops=[other()]) for other in OPERATORS.get(type(op), []))
        case ast.IfExp():
            yield from (node.body, node.orelse)
        case ast.Name(ctx=ast.Load()):
            yield from (changed(node, id=other) for other in LIKE.get(node.id, []))
        case ast.Attribute(ctx=ast.Load()):
            yield from (changed(node, attr=other) for other in LIKE.get(node.attr, []))
            if ast.unparse(node.value).endswith("settings"):  # as if the default were typed in
                yield ast.parse(f"Settings().{node.attr}", mode="eval").body
        case ast.Call(args=args, keywords=keywords):
            yield from [arg for arg in args[:1] if not isinstance(arg, ast.Starred)]
            yield from ([node.func.value] if isinstance(node.func, ast.Attribute) else [])
            yield from (changed(node, args=args[:i] + args[i + 1 :]) for i in range(len(args)))
            for i in range(len(keywords)):
                yield changed(node, keywords=keywords[:i] + keywords[i + 1 :])
            if len(args) > 1 and not ast.unparse(node.func).endswith(("min", "max", "transpose")):
                yield changed(node, args=[*args[:-2], args[-1], args[-2]])


def mutants(function):
    """Each changed function, after its line that differs. Docstring and messages stay."""
    originals = [node for statement in function.body[1:] for node in ast.walk(statement)]
    messages = (node.exc for node in originals if isinstance(node, ast.Raise))
    spared = {inner for message in messages for arg in message.args for inner in ast.walk(arg)}
    lines = ast.unparse(function).splitlines()
    for original in (node for node in originals if node not in spared):
        for variant in variants(original):
            mutant = copy.deepcopy(function, {id(original): variant})
            new = (line for line in ast.unparse(mutant).splitlines() if line not in lines)
            yield next(new, f"a change to {ast.unparse(original)}").strip(), mutant
