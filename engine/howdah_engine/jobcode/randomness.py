"""Random generators: which objects are one, and how each task gets a stream of its own."""

import hashlib
import importlib
import os
import pickle
import random
import sys
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from howdah_engine.jobcode.import_hook import when_loaded

# The modules whose functions share one hidden generator.
MODULES = ("random", "numpy.random")
_TWISTER_WORDS, _TOP_BIT = 624, 1 << 31
_stream = ""  # This text tells the task from all other tasks of all jobs.
_origins: dict[str, str] = {}  # With that stream, these seeded the modules' generators.
branches = 0  # This many generators were given that stream.


def is_generator(item: object) -> bool:
    if isinstance(item, random.Random):
        return not isinstance(item, random.SystemRandom)
    numpy = sys.modules.get("numpy.random")
    kinds = numpy and (numpy.Generator, numpy.RandomState, numpy.BitGenerator)
    return isinstance(item, kinds or ())


def shared_generator(module: str) -> Any:
    return importlib.import_module(module).random.__self__


def shared_generators() -> dict[str, Any]:
    return {name: shared_generator(name) for name in MODULES if name in sys.modules}


def shared_states() -> dict[str, str]:
    return {name: state_of(generator) for name, generator in shared_generators().items()}


def state_of(generator: Any) -> str:
    """Return a digest of the generator's state."""
    if isinstance(generator, random.Random):
        state = generator.getstate()
    elif hasattr(generator, "get_state"):
        state = generator.get_state(legacy=False)
    else:
        state = getattr(generator, "bit_generator", generator).state
    return hashlib.sha256(pickle.dumps(state)).hexdigest()


def is_just_seeded(generator: Any) -> bool:
    """Whether nothing was drawn since `seed()`, which leaves marks in a Mersenne Twister.

    Seeding sets the position to 624, the end of the state. `random.seed(1)` also makes the first
    word 0x80000000, and `numpy.random.seed(1)` derives the second word from the first. The next
    draw replaces all the words.
    """
    if isinstance(generator, random.Random):
        first, second, *_, position = random.Random.getstate(generator)[1]
    elif hasattr(generator, "get_state"):
        state = generator.get_state(legacy=False)["state"]
        first, second = map(int, state.get("key", (0, 0))[:2])
        position = state.get("pos")
    else:
        return False
    from_one_word = second == (1812433253 * (first ^ first >> 30) + 1) % 2**32
    return bool(position == _TWISTER_WORDS and (first == _TOP_BIT or from_one_word))


def seed_task(seeds: Mapping[str, str], task_name: str, modules: Sequence[str] = MODULES) -> None:
    """Seed the modules' generators from the client's, so that a seeded program repeats."""
    global _stream
    _stream = f"{seeds.get('job', os.urandom(16).hex())} {task_name}"

    def seed(module: ModuleType) -> None:
        client = _origins[module.__name__] = seeds.get(module.__name__) or os.urandom(16).hex()
        _seed(shared_generator(module.__name__), client)

    when_loaded(modules, seed)


def are_as_seeded() -> bool:
    """Whether the modules' generators are as `seed_task` left them. Afterwards they are."""
    states = shared_states()
    for name, origin in _origins.items():
        _seed(shared_generator(name), origin)
    return shared_states() == states


def branch(pickled: bytes) -> Any:
    """Load a generator that lay inside a library's object, with this task's own stream."""
    global branches
    branches += 1
    generator = pickle.loads(pickled)
    _seed(generator, pickled.hex())
    return generator


def _seed(generator: Any, origin: str) -> None:
    entropy = hashlib.sha256(f"{origin} {_stream}".encode()).digest()
    if isinstance(generator, random.Random):
        generator.seed(entropy)
    elif hasattr(generator, "seed"):
        generator.seed(list(entropy))
    else:
        bits = getattr(generator, "bit_generator", generator)
        bits.state = type(bits)(list(entropy)).state
