"""Branches and loops on the values of translation. A loop becomes a recursive function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from baton._torch.emitter import Block, Raises, Statement, current, has_effect, tuple_text
from baton._torch.numbers import calculate, negate
from baton._torch.types import (
    Type,
    fill,
    general,
    join,
    relay_type,
    same,
    slot_texts,
    slots,
    suggest,
)
from baton._torch.values import Number, Scalar, Tensor, Value, cast, require


@dataclass
class Arm:
    """One side of a branch: its statements, and its value unless it always raises."""

    block: Block
    value: Value = None
    raised: Raises | None = None


def arm(body: Callable[[], Value]) -> Arm:
    with current().block() as block:
        try:
            return Arm(block, body())
        except Raises as raised:
            return Arm(block, raised=raised)


def branch(condition: Number, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
    if not isinstance(condition, Scalar):
        return then() if condition else otherwise()
    first, second = arm(then), arm(otherwise)
    survivor = sole_survivor(condition, first, second)
    return survivor.value if survivor else merge(condition, first, second)


def sole_survivor(condition: Scalar, then: Arm, otherwise: Arm) -> Arm | None:
    """Where one arm raises, emits an assertion and then the other arm in place."""
    raised = then.raised or otherwise.raised
    if raised is None:
        return None
    if then.raised and otherwise.raised:
        raise raised
    fault_unless(negate(condition) if then.raised else condition, raised)
    survivor = otherwise if then.raised else then
    current().open.statements += survivor.block.statements
    return survivor


def fault_unless(condition: Number, raised: Raises) -> None:
    emitter = current()
    place, emitter.place = emitter.place, raised.place
    require(condition, raised.message)
    emitter.place = place


def merge(condition: Scalar, then: Arm, otherwise: Arm) -> Value:
    """Emits the `if` of two arms that do not raise."""
    type_ = join(then.value, otherwise.value)
    for side in (then, otherwise):
        with current().block(side.block):
            side.block.result = bundle(slot_texts(type_, side.value))
    parts: list[str | Block] = [f"if ({condition.text}) ", then.block, " else ", otherwise.block]
    # Only an annotation lets two known sizes differ, or says what an empty list holds.
    wanted = bundle_type(type_)
    is_open = any(mark in wanted for mark in ("?", "List", "Option"))
    return bind(type_, parts, wanted if is_open else None)


def bundle(texts: Sequence[str]) -> str:
    return texts[0] if len(texts) == 1 else tuple_text(texts)


def bundle_type(type_: Type) -> str:
    return bundle([relay_type(slot) for slot in slots(type_)])


def bind(
    type_: Type,
    parts: Sequence[str | Block],
    annotation: str | None = None,
    is_kept: bool = False,
) -> Value:
    """The value of an expression that gives the bundle of a type's slots."""
    emitter, count = current(), len(slots(type_))
    is_whole = count == 1 or annotation is not None
    targets = [emitter.variable() for _ in range(1 if is_whole else count)]
    emitter.add(
        Statement(targets, parts, emitter.place, annotation, count > 1 and not is_whole, is_kept)
    )
    return fill(type_, emitter.let_fields(targets[0], count) if is_whole and count > 1 else targets)


def closure(body: Callable[..., Sequence[Tensor]], **examples: Tensor) -> str:
    """Emits a function on tensors that are like the examples, and gives its variable."""
    emitter = current()
    parameters = [Tensor(emitter.variable(name), x.dtype, x.shape) for name, x in examples.items()]
    with emitter.block() as block:
        block.result = bundle([result.text for result in body(*parameters)])
    function, head = emitter.variable(), f"fn ({', '.join(x.text for x in parameters)}) "
    emitter.add(Statement([function], [head, block], emitter.place))
    return function


def loop(
    initial: Sequence[Value],
    test: Callable[..., Number],
    step: Callable[..., Sequence[Value]],
    names: Sequence[str | None] = (),
    counters: int = 0,
) -> list[Value]:
    """`while test(*state): state = step(*state)`. Gives the last state.

    Both are called again for as long as the state's type grows, and only their last call counts.
    The first `counters` values are numbers that are known to change, which saves such a call.
    """
    emitter = current()
    type_: Type = (*map(general, initial[:counters]), *initial[counters:])
    while True:
        parameters = [emitter.variable() for _ in slots(type_)]
        with emitter.block() as body:
            state = fill(type_, parameters)
            for value, name in zip(state, names, strict=False):
                if name:
                    suggest(value, name)
            condition = test(*state)
            if condition is False:
                return list(initial)
            again = arm(lambda state=state: tuple(step(*state)))  # type: ignore[misc]
        if again.raised:
            fault_unless(negate(test(*initial)), again.raised)
            return list(initial)
        wider = join(type_, again.value)
        if same(wider, type_):
            break
        type_ = wider

    function = emitter.variable("loop")
    with emitter.block(again.block):
        again.block.result = f"{function}({', '.join(slot_texts(type_, again.value))})"
    with emitter.block(body):
        head = f"if ({cast(condition, 'bool').text}) "
        body.result = emitter.variable()
        choice: list[str | Block] = [head, again.block, " else ", Block(result=bundle(parameters))]
        emitter.add(Statement([body.result], choice, emitter.place))
    typed = zip(parameters, map(relay_type, slots(type_)), strict=True)
    signature = f"fn ({', '.join(map(': '.join, typed))}) -> {bundle_type(type_)} "
    definition = Statement([function], [signature, body], emitter.place)
    emitter.add(definition)
    first_call = f"{function}({', '.join(slot_texts(type_, tuple(initial)))})"
    return list(bind(type_, [first_call], is_kept=has_effect(definition)))


def counted_loop(
    count: Number,
    initial: Sequence[Value],
    step: Callable[..., Sequence[Value]],
    names: Sequence[str | None] = (),
) -> list[Value]:
    """`for t in range(count): state = step(t, *state)`. The first name is that of `t`."""
    return loop(
        [0, *initial],
        lambda t, *_: calculate("less", t, count),
        lambda t, *state: counted_iteration(t, step(t, *state)),
        names or ["t"],
        counters=1,
    )[1:]


def counted_iteration(t: Scalar, state: Sequence[Value]) -> list[Value]:
    return [calculate("add", t, 1), *state]
