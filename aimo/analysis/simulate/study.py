"""Many simulated contests, compared on the same draws. A `Study` is the command's --json."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from math import sqrt
from random import Random
from statistics import fmean, stdev

from aimo.analysis.recorded import unreplayed, why_unreplayable
from aimo.analysis.simulate.contest import Allowances, Contest, Entry
from aimo.analysis.simulate.gpu import Gpu
from aimo.analysis.simulate.machine import H100, Machine
from aimo.analysis.simulate.pool import Pool, Recorded
from aimo.config.presets import PRESETS
from aimo.config.profiles import PROFILES
from aimo.config.settings import Settings
from aimo.errors import UsageError
from aimo.records import AttemptResult

# These describe the contest and the machine, so they are never part of an idea.
_CONDITIONS = ("problem_count", "notebook_limit", "kv_cache_tokens")
_SHARED = (*_CONDITIONS, "context_tokens", "buffer_tokens")  # with the baseline
_SIMULATED = {
    *_SHARED,
    *("preset", "mode", "batch_size", "attempts", "max_attempts", "attempt_tokens", "early_stop"),
    *("confidence", "vote", "stop", "budget", "base_problem_timeout", "high_problem_timeout"),
}
_FEW_PROBLEMS, _FEW_ATTEMPTS = 20, 8


@dataclass(frozen=True)
class Slowdown:
    """The GPU runs at `speed` times its usual speed between two shares of the clock."""

    start: float
    end: float
    speed: float


@dataclass(frozen=True)
class Trial:
    """Which contests are played, and how. The same trial gives every policy the same attempts."""

    runs: int = 1000
    seed: int = 0
    machine: Machine = H100
    allowances: Allowances = field(default_factory=Allowances)
    speed: float = 1.0  # a multiple of the machine's
    arrange: Callable[[list[Recorded]], list[Recorded]] = list  # may sort or change those drawn
    slowdown: Slowdown | None = None


@dataclass(frozen=True)
class ContestResult:
    score: int
    seconds: float
    attempts: int
    overran: bool


@dataclass(frozen=True)
class Summary:
    score: float
    score_sd: float  # between contests
    score_interval: tuple[float, float]  # 95%, of the mean on this pool
    seconds: float
    attempts: float  # for each problem
    overruns: int


@dataclass(frozen=True)
class Idea:
    """What the user changed in the preset, and what that gained."""

    changes: list[str]  # each as `field=value`
    without: Summary
    gain: float
    gain_interval: tuple[float, float]
    noise: bool  # whether the interval holds zero


@dataclass(frozen=True)
class Study(Summary):
    idea: Idea | None
    baseline: Summary
    gain: float
    gain_interval: tuple[float, float]
    preset: str
    mode: str
    clock: float
    problem_count: int
    runs: int
    seed: int
    machine: Machine
    allowances: Allowances
    pool_problems: int
    pool_attempts: int
    notes: list[str]


def study(pool: Pool, settings: Settings, trial: Trial) -> Study:
    if reason := why_unreplayable(settings):
        raise UsageError(f"A simulation can't judge this: {reason}.")
    if not trial.machine.startup < settings.notebook_limit:
        raise UsageError(
            f"Start-up takes {trial.machine.startup:,.0f} s, which leaves nothing of the clock. "
            "Raise notebook_limit, or give a lower --startup."
        )
    caveats = list(_caveats(pool, settings, trial))
    settings = trial.machine.limited(settings)
    played = play(pool, settings, trial)
    shared = {name: getattr(settings, name) for name in _SHARED}
    baseline = play(pool, _preset("baseline", trial).model_copy(update=shared), trial)
    gain, gain_interval = paired_gain(played, baseline)
    return Study(
        **asdict(summarise(played, settings)),
        idea=_idea(pool, settings, trial, played),
        baseline=summarise(baseline, settings),
        gain=gain,
        gain_interval=gain_interval,
        preset=settings.preset,
        mode=settings.mode,
        clock=settings.notebook_limit,
        problem_count=settings.problem_count,
        runs=trial.runs,
        seed=trial.seed,
        machine=trial.machine,
        allowances=trial.allowances,
        pool_problems=len(pool.problems),
        pool_attempts=sum(len(problem.attempts) for problem in pool.problems),
        notes=[*pool.notes, *caveats],
    )


def _preset(name: str, trial: Trial) -> Settings:
    return trial.machine.limited(Settings.model_validate(PRESETS[name].settings | {"preset": name}))


def _simulated(trial: Trial) -> set[str]:
    """The settings that make a difference in this trial."""
    return _SIMULATED | ({"box_grace_tokens"} if trial.allowances.final_tokens else set())


def _idea(
    pool: Pool, settings: Settings, trial: Trial, played: Sequence[ContestResult]
) -> Idea | None:
    """Play the same contests with the user's changes to the preset undone."""
    names = _simulated(trial) - {*_CONDITIONS}
    undone = {
        name: value
        for name, value in _preset(settings.preset, trial)
        if name in names and value != getattr(settings, name)
    }
    if not undone:
        return None
    without = play(pool, settings.model_copy(update=undone), trial)
    gain, (low, high) = paired_gain(played, without)
    changes = [f"{name}={value}" for name, value in settings.model_dump(include={*undone}).items()]
    noise = trial.runs == 1 or low <= 0 <= high
    return Idea(changes, summarise(without, settings), gain, (low, high), noise)


def paired_gain(
    ours: Sequence[ContestResult], theirs: Sequence[ContestResult]
) -> tuple[float, tuple[float, float]]:
    """The mean difference in score over the same contests, and its 95% interval."""
    gains = [one.score - other.score for one, other in zip(ours, theirs, strict=True)]
    return fmean(gains), _interval(gains)


def play(pool: Pool, settings: Settings, trial: Trial) -> list[ContestResult]:
    """Simulate the trial's contests, drawing problems and attempts with replacement."""
    if pool.closed_forms:
        settings = settings.model_copy(update={"answers": "math"})
    random = Random(f"contests {trial.seed}")
    played = []
    places = [
        _stratified_sample(pool.problems, trial.runs, random) for _ in range(settings.problem_count)
    ]
    for number, problems in enumerate(zip(*places, strict=True)):
        drawn = trial.arrange(list(problems))
        entries = [Entry(r.problem, _draws(r.attempts, random.getrandbits(64))) for r in drawn]
        gpu, seed = _gpu(settings, trial), trial.seed * trial.runs + number
        results = Contest(settings, gpu, trial.allowances, seed).play(entries)
        played.append(
            ContestResult(
                score=sum(result.is_right(result.answer) for result in results),
                seconds=gpu.now,
                attempts=sum(len(result.attempts) for result in results),
                overran=settings.mode == "contest" and gpu.now > settings.notebook_limit,
            )
        )
    return played


def summarise(played: Sequence[ContestResult], settings: Settings) -> Summary:
    scores = [contest.score for contest in played]
    return Summary(
        score=fmean(scores),
        score_sd=_standard_deviation(scores),
        score_interval=_interval(scores),
        seconds=fmean(contest.seconds for contest in played),
        attempts=fmean(contest.attempts for contest in played) / settings.problem_count,
        overruns=sum(contest.overran for contest in played),
    )


def _gpu(settings: Settings, trial: Trial) -> Gpu:
    clock, changes = settings.notebook_limit, []
    if slow := trial.slowdown:
        changes = [(slow.start * clock, slow.speed * trial.speed), (slow.end * clock, trial.speed)]
    machine = replace(trial.machine, kv_tokens=settings.kv_cache_tokens or trial.machine.kv_tokens)
    return Gpu(machine, trial.speed, changes)


def _stratified_sample(problems: Sequence[Recorded], runs: int, random: Random) -> list[Recorded]:
    """Draw one position's problem for every contest, using each problem equally often.

    Each contest is still a random sample, but the mean over them has less variance.
    """
    rounds, rest = divmod(runs, len(problems))
    drawn = [*problems] * rounds + random.sample(problems, rest)
    random.shuffle(drawn)
    return drawn


def _draws(attempts: Sequence[AttemptResult], seed: int) -> Iterator[AttemptResult]:
    random = Random(seed).random
    while True:
        yield attempts[int(random() * len(attempts))]


def _standard_deviation(values: Sequence[int]) -> float:
    return stdev(values) if len(values) > 1 else 0.0


def _interval(values: Sequence[int]) -> tuple[float, float]:
    reach = 1.96 * _standard_deviation(values) / sqrt(len(values))
    return fmean(values) - reach, fmean(values) + reach


def _caveats(pool: Pool, settings: Settings, trial: Trial) -> Iterator[str]:
    if parts := unreplayed(settings):
        yield f"Recorded attempts can't follow these, so they are left out: {'; '.join(parts)}."
    given = {"profile", *PROFILES["h100"].settings, *PRESETS[settings.preset].settings}
    usual = Settings()
    changed = {name for name, value in settings if value != getattr(usual, name)}
    if idle := sorted(changed - given - _simulated(trial)):
        yield f"These settings change nothing in a simulation: {', '.join(idle)}."
    if len(pool.problems) < _FEW_PROBLEMS:
        yield f"The pool has fewer than {_FEW_PROBLEMS} problems; others may behave differently."
    if thin := sum(len(problem.attempts) < _FEW_ATTEMPTS for problem in pool.problems):
        yield (
            f"{thin} of its problems have fewer than {_FEW_ATTEMPTS} attempts. Drawing the same "
            "ones again makes them agree more than new attempts would."
        )
