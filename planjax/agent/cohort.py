"""Several seeds as one program: vmapped, and sharded over the local devices."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from planjax import settings
from planjax.agent import driver, evaluation, study
from planjax.agent.agent import Agent
from planjax.agent.driver import Life
from planjax.agent.evaluation import Evaluation
from planjax.agent.state import Beliefs
from planjax.envs.batch import World, lanes_of
from planjax.envs.conformance import check_shapes, refuse_violations
from planjax.errors import InputError
from planjax.recording import Recording

_EVERYWHERE, _BY_SEED = PartitionSpec(), PartitionSpec("seed")


@dataclasses.dataclass(frozen=True)
class _Identity:
    """A cache key for an object that need not be hashable."""

    address: int
    held: Any = dataclasses.field(compare=False)


def _transcribe(env: World, agent: Agent, recording: Recording, life: Life) -> tuple[Any, Life]:
    state = life.scene.agent
    transcript, beliefs = study.transcribe(env.spec, agent, recording, state.beliefs)
    return transcript, life.with_agent(state._replace(beliefs=beliefs))


def _study(
    env: World, agent: Agent, stretch: Any, updates: Any, transcript: Any, life: Life
) -> tuple[Any, Life]:
    key = jax.random.fold_in(life.key, 2)  # living splits off the first two
    state = study.study(agent, stretch, updates, transcript, life.scene.agent, key)
    return transcript, life.with_agent(state)


@functools.lru_cache(maxsize=24)
def _over_seeds(function: Callable[..., Any], env: _Identity, mesh: Mesh, *static: int) -> Any:
    """`function(env, *static, *shared, *own)`, where each seed has its `own` arguments."""

    def each_device(shared: tuple[Any, ...], own: tuple[Any, ...]) -> Any:
        one_seed = functools.partial(function, env.held, *static, *shared)
        if len(jax.tree.leaves(own)[0]) > 1:
            return jax.vmap(one_seed)(*own)
        # Batching nested loops takes longer than tracing them, and one seed has no use for it.
        result = one_seed(*jax.tree.map(lambda leaf: leaf[0], own))
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], result)

    each_device.__name__ = function.__name__
    sharded = jax.shard_map(
        each_device,
        mesh=mesh,
        in_specs=(_EVERYWHERE, _BY_SEED),
        out_specs=_BY_SEED,
        check_vma=False,
    )
    return jax.jit(
        sharded,
        in_shardings=(NamedSharding(mesh, _EVERYWHERE), NamedSharding(mesh, _BY_SEED)),
        out_shardings=NamedSharding(mesh, _BY_SEED),
        donate_argnums=(1,) if function in (driver.live, _study) else (),
    )


class Cohort:
    """Independent agents that live in step.

    On the device their number is padded to a multiple of the device count. `to_host` and
    `to_device` remove and add the padding, so nothing stored depends on the devices.
    """

    def __init__(
        self,
        env: World,
        agent: Agent,
        scoring: Evaluation,
        seeds: Sequence[int],
        *,
        deterministic: bool = False,
    ) -> None:
        agent.check()
        settings.check("eval.", scoring)
        check_shapes(env)
        self.env, self.agent, self.scoring, self.seeds = env, agent, scoring, list(seeds)
        # A world on the host is known by its seed, so no seed may run twice, even as padding.
        self.on_host = lanes_of(env).on_host
        if self.on_host and len(set(seeds)) < len(seeds):
            raise InputError("in an environment on the host, each seed can be named only once")
        each = -(-len(seeds) // (1 if self.on_host else jax.local_device_count()))
        devices = jax.local_devices()[: -(-len(seeds) // each)]
        self._mesh = Mesh(np.array(devices), ("seed",))
        self._padded = np.resize(np.arange(len(seeds)), each * len(devices))
        self._options = {"xla_gpu_deterministic_ops": True} if deterministic else {}
        self._seeds = self.to_device(np.array(seeds, np.uint32))
        self._shared = jax.device_put(agent, NamedSharding(self._mesh, _EVERYWHERE))

    def to_device(self, tree: Any) -> Any:
        padded = jax.tree.map(lambda leaf: leaf[self._padded], tree)
        return jax.device_put(padded, NamedSharding(self._mesh, _BY_SEED))

    def to_host(self, tree: Any) -> Any:
        # Copies, because on the CPU a view would share a buffer that the next step donates.
        return jax.tree.map(lambda leaf: np.array(leaf)[: len(self.seeds)], tree)

    # Programs. Each compiles in the background while the next is traced.

    def _program(self, function: Callable[..., Any], *static: int) -> Any:
        return _over_seeds(function, _Identity(id(self.env), self.env), self._mesh, *static)

    def _compile(
        self, program: Any, shared: tuple[Any, ...], own: tuple[Any, ...], **options: Any
    ) -> Future[Any]:
        lowered = program.lower((self._shared, *shared), own)
        pool = ThreadPoolExecutor(1)
        compiled = pool.submit(lowered.compile, self._options | options)
        pool.shutdown(wait=False)
        return compiled

    @functools.cached_property
    def shapes(self) -> Life:
        """A life's shapes and types on the device."""
        return self._program(driver.begin).eval_shape((self._shared,), (self._seeds,))

    @functools.cached_property
    def _begin(self) -> Future[Any]:
        # It runs once, so optimising it would take longer than it saved.
        program = self._program(driver.begin)
        return self._compile(program, (), (self._seeds,), xla_backend_optimization_level=0)

    @functools.cached_property
    def _live(self) -> Future[Any]:
        return self._compile(self._program(driver.live), ((0, 0),), (self.shapes,))

    @functools.cached_property
    def _play(self) -> Future[Any]:
        program = self._program(evaluation.play, self.scoring.lanes)
        own = self.shapes.scene.agent.beliefs, self._seeds
        return self._compile(program, (evaluation.Schedule(0, 0, 0),), own)

    def peak_bytes(self, *, training: bool = True) -> int:
        """Compile, and return the most memory that a program needs on one device."""
        programs = [self._live] if training and self.agent.training.cycles else []
        programs += [self._begin, self._play] if training else [self._play]
        uses = [program.result().memory_analysis() for program in programs]
        return max(use.argument_size_in_bytes + use.temp_size_in_bytes for use in uses)

    # Running

    def begin(self) -> Life:
        return self._begin.result()((self._shared,), (self._seeds,))

    def restart(self, life: Life, step: int) -> Life:
        return self._program(driver.restart)((self._shared, step), (life, self._seeds))

    def study(
        self, life: Life, recording: Recording, updates: int, stretches: Iterable[tuple[int, int]]
    ) -> Iterator[Life]:
        """Go through ranges of the rounds of a recorded history. Each life is used up in turn."""
        transcript, life = self._program(_transcribe)((self._shared, recording), (life,))
        program = self._compile(self._program(_study), ((0, 0), 0), (transcript, life)).result()
        for stretch in stretches:
            transcript, life = program((self._shared, stretch, updates), (transcript, life))
            yield jax.block_until_ready(life)

    def live(self, life: Life, start: int, stop: int) -> tuple[Life, dict[str, np.ndarray]]:
        """Train through a range of steps. `life` is used up. Returns each seed's sums too."""
        life, sums = self._live.result()((self._shared, (start, stop)), (life,))
        measures, violations = self.to_host(sums)
        refuse_violations(self.env, violations)
        return life, measures

    def evaluate(self, beliefs: Beliefs, cycles: int) -> evaluation.Played:
        """Play with learning and exploration off. The result's first axis is the seed."""
        schedule = evaluation.schedule(self.env, self.scoring, cycles)
        played = self.to_host(self._play.result()((self._shared, schedule), (beliefs, self._seeds)))
        refuse_violations(self.env, played.violations)
        return played
