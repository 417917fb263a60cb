"""Several (settings, seed) pairs as one program, sharded over the local devices."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from planjax import settings
from planjax.agent.agent import Agent
from planjax.agent.state import Weights
from planjax.envs.conformance import check_shapes, refuse_violations
from planjax.envs.interrupts import interruptible
from planjax.envs.protocol import VIOLATIONS
from planjax.envs.vector import World, vectorised
from planjax.errors import InputError
from planjax.histories.recording import Recording
from planjax.numerics import COMPILER_OPTIONS, standard_jax
from planjax.training import cores, evaluation, footprint, pretraining, rollouts
from planjax.training.evaluation import Evaluation, Schedule, Tally
from planjax.training.rollouts import TrainState

_EVERYWHERE, _BY_SEED = PartitionSpec(), PartitionSpec("seed")


@dataclasses.dataclass(frozen=True)
class _Identity:
    """A cache key for an object that need not be hashable."""

    address: int
    held: Any = dataclasses.field(compare=False)


def _init(env: World, agent: Agent, seed: Any) -> TrainState:
    return rollouts.init(env, agent, jax.random.PRNGKey(seed))


def _train(
    env: World, most_updates: int | None, agent: Agent, stretch: Any, state: TrainState
) -> Any:
    return rollouts.train(env, agent, stretch, state, most_updates)


def _restart(env: World, agent: Agent, step: Any, train_state: TrainState, seed: Any) -> TrainState:
    return rollouts.restart(env, agent, step, train_state, jax.random.PRNGKey(seed))


def _transcribe(env: World, agent: Agent, recording: Recording, train_state: TrainState) -> Any:
    transcript, state = pretraining.transcribe(
        env.spec, agent, recording, train_state.rollout.agent
    )
    return transcript, train_state.with_agent(state)


def _pretrain(
    env: World, agent: Agent, stretch: Any, updates: Any, transcript: Any, train_state: TrainState
) -> tuple[Any, TrainState]:
    key = jax.random.fold_in(train_state.key, 2)  # training splits off the first two
    state = pretraining.pretrain(
        agent, stretch, updates, transcript, train_state.rollout.agent, key
    )
    return transcript, train_state.with_agent(state)


def _carried(env: World, lanes: int, agent: Agent, weights: Weights, seed: Any) -> Any:
    rollout, _ = evaluation.open_evaluation(env, agent, weights, seed, lanes)
    return evaluation.without_weights(rollout)


def in_turn() -> bool:
    """Whether seeds take turns on the cores, rather than run all at once under `vmap`.

    A core gains little from `vmap`. Without it, every seed runs the program of a lone one, which
    compiles once and gives the same bits in any company.
    """
    return jax.default_backend() == "cpu"


@dataclasses.dataclass(frozen=True)
class _Turns:
    """An array over seeds that are taken in turn, as one array for each turn."""

    arrays: Sequence[jax.Array]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.concatenate(jax.device_get(self.arrays), dtype=dtype)


def _turn(tree: Any, index: int) -> Any:
    return jax.tree.map(lambda x: x.arrays[index] if isinstance(x, _Turns) else x, tree)


def _as_turns(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *arrays: _Turns(arrays), *trees) if trees[1:] else trees[0]


def program_of(agent: Agent, *, recorded: bool = False) -> Hashable:
    """What agents must have in common to share a batch: shapes, and the host's loop bounds."""
    (leaves, structure), training = jax.tree.flatten(agent), agent.training
    types = tuple((np.shape(leaf), np.asarray(leaf).dtype) for leaf in leaves)
    updates = (training.updates_per_cycle, training.least_updates) if recorded else None
    return structure, types, training.cycles, updates


def _varied(agents: Iterable[Agent]) -> list[int]:
    """The places of the leaves that differ. The others stay unbatched, which is cheaper."""
    columns = zip(*map(jax.tree.leaves, agents), strict=True)
    return [
        place
        for place, (first, *others) in enumerate(columns)
        if not all(np.array_equal(first, other) for other in others)
    ]


@functools.lru_cache(maxsize=24)
def _over_seeds(function: Callable[..., Any], env: _Identity, mesh: Mesh, *static: Any) -> Any:
    """`function(env, *static, agent, *shared, *own)`, where each seed has its `own` arguments.

    It also has its own value of some of the agent's leaves, which `varied` holds by their places.
    """

    def each_device(
        agent: Agent, varied: dict[int, Any], shared: tuple[Any, ...], own: tuple[Any, ...]
    ) -> Any:
        leaves, structure = jax.tree.flatten(agent)

        def one_seed(row: tuple[dict[int, Any], tuple[Any, ...]]) -> Any:
            its_leaves = [row[0].get(place, leaf) for place, leaf in enumerate(leaves)]
            its_agent = jax.tree.unflatten(structure, its_leaves)
            return function(env.held, *static, its_agent, *shared, *row[1])

        rows = varied, own
        if len(jax.tree.leaves(own)[0]) > 1:
            return jax.vmap(one_seed)(rows)
        # Batching nested loops takes longer than tracing them, and one seed has no use for it.
        result = one_seed(jax.tree.map(lambda leaf: leaf[0], rows))
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], result)

    each_device.__name__ = function.__name__
    specs = (_EVERYWHERE, _BY_SEED) * 2
    sharded = jax.shard_map(
        each_device, mesh=mesh, in_specs=specs, out_specs=_BY_SEED, check_vma=False
    )
    return jax.jit(
        sharded,
        in_shardings=tuple(NamedSharding(mesh, spec) for spec in specs),
        out_shardings=NamedSharding(mesh, _BY_SEED),
        donate_argnums=(3,) if function in (_train, _pretrain) else (),
    )


class SeedBatch:
    """Independent agents that train in step: one for all the seeds, or one for each.

    On the device their number is padded to a multiple of the device count. `to_host` and
    `to_device` remove and add the padding, so nothing stored depends on the devices.

    Given `slots` and `among`, it has the program of a batch of that many seeds of those agents.
    """

    def __init__(
        self,
        env: World,
        agent: Agent | Sequence[Agent],
        scoring: Evaluation,
        seeds: Sequence[int],
        *,
        deterministic: bool = False,
        slots: int = 0,
        among: Sequence[Agent] = (),
    ) -> None:
        agents = [agent] * len(seeds) if isinstance(agent, Agent) else list(agent)
        self._distinct = distinct = {id(one): one for one in (*agents, *among)}.values()
        for one in distinct:
            one.check()
        assert len(agents) == len(seeds)
        assert len(set(map(program_of, distinct))) == 1
        settings.check("eval.", scoring)
        check_shapes(env)
        self.env, self.agent, self.scoring, self.seeds = env, agents[0], scoring, list(seeds)
        # A world on the host is known by its seed, so no seed may run twice, even as padding.
        self.on_host = vectorised(env).on_host
        if self.on_host and len(set(seeds)) < len(seeds):
            raise InputError("in an environment on the host, each seed can be named only once")
        slots = len(seeds) if self.on_host else max(slots, len(seeds))
        each = -(-slots // (1 if self.on_host else jax.local_device_count()))
        devices = jax.local_devices()[: -(-slots // each)]
        self._mesh = Mesh(np.array(devices), ("seed",))
        turns = each if in_turn() and not self.on_host else 1  # there, one call steps all worlds
        self._turns = np.resize(np.arange(len(seeds)), each * len(devices)).reshape(turns, -1)
        self._threads = 1 if devices[1:] else min(turns, cores.own())
        exact = {"xla_gpu_deterministic_ops": True} if deterministic else {}
        self._options = COMPILER_OPTIONS | exact
        self._seeds = self.to_device(np.array(seeds, np.uint32))

        leaves = {id(one): jax.tree.leaves(one) for one in distinct}
        # Stacked by JAX, Python's numbers stay weakly typed, as they are when they are shared.
        varied = {
            at: jnp.stack([leaves[id(one)][at] for one in agents]) for at in _varied(distinct)
        }
        everywhere = NamedSharding(self._mesh, _EVERYWHERE)
        self._settings = jax.device_put(self.agent, everywhere), self.to_device(varied)

    def to_device(self, tree: Any) -> Any:
        turns = [jax.tree.map(operator.itemgetter(rows), tree) for rows in self._turns]
        return _as_turns(jax.device_put(turns, NamedSharding(self._mesh, _BY_SEED)))

    def to_host(self, tree: Any) -> Any:
        # Copies, because on the CPU a view would share a buffer that the next step donates.
        return jax.tree.map(lambda leaf: np.array(leaf)[: len(self.seeds)], tree)

    # Programs. Each compiles in the background while the next is traced.

    def _program(self, function: Callable[..., Any], *static: Any) -> Any:
        env = _Identity(id(self.env), self.env)
        return _over_seeds(function, env, self._mesh, *static)

    def _arguments(self, shared: tuple[Any, ...], own: tuple[Any, ...], turn: int = 0) -> Any:
        agent, varied = self._settings
        return agent, _turn(varied, turn), shared, _turn(own, turn)

    def _run(self, program: Any, shared: tuple[Any, ...], own: tuple[Any, ...]) -> Any:
        """Call a compiled program for each turn. XLA runs different threads' calls side by side."""

        def take(turn: int) -> Any:
            with standard_jax():  # which holds only in the thread that asks for it
                return jax.block_until_ready(program(*self._arguments(shared, own, turn)))

        if len(self._turns) == 1:
            return program(*self._arguments(shared, own))
        with ThreadPoolExecutor(self._threads) as pool:
            return _as_turns(list(pool.map(take, range(len(self._turns)))))

    def _once(
        self, function: Callable[..., Any], shared: tuple[Any, ...], own: tuple[Any, ...]
    ) -> Any:
        return self._run(self._compile(self._program(function), shared, own).result(), shared, own)

    def _compile(
        self, program: Any, shared: tuple[Any, ...], own: tuple[Any, ...], **options: Any
    ) -> Future[Any]:
        lowered = program.lower(*self._arguments(shared, own))
        pool = ThreadPoolExecutor(1)
        compiled = pool.submit(lowered.compile, self._options | options)
        pool.shutdown(wait=False)
        return compiled

    @functools.cached_property
    def shapes(self) -> TrainState:
        """A training state's shapes and types, but for the length of the axis of seeds."""
        return self._program(_init).eval_shape(*self._arguments((), (self._seeds,)))

    @functools.cached_property
    def _init(self) -> Future[Any]:
        # It runs once, so optimising it would take longer than it saved.
        program = self._program(_init)
        return self._compile(program, (), (self._seeds,), xla_backend_optimization_level=0)

    @functools.cached_property
    def _train(self) -> Future[Any]:
        most = None  # a world on the host cannot take a step back, and is waited for anyway
        if not (in_turn() or self.on_host):
            most = max(one.training.most_updates(one.planner.model) for one in self._distinct)
        return self._compile(self._program(_train, most), ((0, 0),), (self.shapes,))

    @functools.cached_property
    def _carried_shapes(self) -> Any:
        own = self.shapes.rollout.agent.weights, self._seeds
        return self._program(_carried, self.scoring.lanes).eval_shape(*self._arguments((), own))

    @functools.cached_property
    def _play(self) -> Future[Any]:
        own = self._carried_shapes, self.shapes.rollout.agent.weights, self._seeds
        return self._compile(self._program(evaluation.play, self.scoring.lanes), (0,), own)

    def peak_bytes(self, *, training: bool = True) -> int:
        """Compile, and return the most memory that a program needs on a GPU, or on all cores."""
        programs = [self._train] if training and self.agent.training.cycles else []
        programs += [self._init, self._play] if training else [self._play]
        uses = [program.result().memory_analysis() for program in programs]
        held, busy = len(self._turns), self._threads
        each = max(held * u.argument_size_in_bytes + busy * u.temp_size_in_bytes for u in uses)
        return each * -(-self._mesh.size // footprint.memories())

    # Running

    def init(self) -> TrainState:
        return self._run(self._init.result(), (), (self._seeds,))

    def restart(self, train_state: TrainState, step: int) -> TrainState:
        return self._once(_restart, (step,), (train_state, self._seeds))

    def pretrain(
        self,
        train_state: TrainState,
        recording: Recording,
        updates: int,
        stretches: Iterable[tuple[int, int]],
    ) -> Iterator[TrainState]:
        """Go through ranges of the rounds of a recorded history. Each state is used up in turn."""
        own = self._once(_transcribe, (recording,), (train_state,))
        program = self._compile(self._program(_pretrain), ((0, 0), 0), own).result()
        for stretch in stretches:
            own = self._run(program, (stretch, updates), own)
            yield jax.block_until_ready(own[1])

    def train(
        self, train_state: TrainState, start: int, stop: int
    ) -> tuple[TrainState, dict[str, np.ndarray]]:
        """Train through a range of steps. The state is used up. Returns each seed's sums too."""
        program = self._train.result()
        with interruptible(self.env):
            train_state, sums = self._run(program, ((start, stop),), (train_state,))
            sums = self.to_host(sums)
        refuse_violations(self.env, {name: sums.pop(name) for name in VIOLATIONS})
        return train_state, sums

    def evaluate(self, weights: Weights, schedule: Schedule | None = None) -> Tally:
        """Play with learning and exploration off, by default for as long as the final score."""
        return self.tallies(
            weights, [(slice(None), schedule or self.scoring.final(self.env.spec))]
        )[0]

    def tallies(self, weights: Weights, parts: Sequence[tuple[slice, Schedule]]) -> list[Tally]:
        """Evaluate some slices of the batch at once, each as it would be on its own."""
        program, lanes, episodic = self._play.result(), self.scoring.lanes, self.env.spec.episodic
        tallies = [
            Tally(schedule, seeds=len(self.seeds[rows]), lanes=lanes, episodic=episodic)
            for rows, schedule in parts
        ]
        carried = jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), self._carried_shapes)
        while steps := [tally.steps for tally in tallies if not tally.finished]:
            with interruptible(self.env):
                own = carried, weights, self._seeds
                carried, played = self._run(program, (steps[0],), own)
                played = self.to_host(played)
            for (rows, _), tally in zip(parts, tallies, strict=True):
                tally.add(played[rows])
                refuse_violations(self.env, tally.violations)
        return tallies
