"""Baum-Welch against oracles, and what the latent fit may and may not claim."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest

from gvss_cli.diagnostics.baum_welch import Laws, batches_of, climb, expect, maximise
from gvss_cli.diagnostics.latent import fit_latent, score_fit
from gvss_cli.diagnostics.parameters import LatentSearch
from gvss_cli.evidence.injections.episodes import UNKNOWN, distinct_episodes
from gvss_cli.simulate.injections import Loop
from tests.diagnostics.logs import PROBE, fit, model_of, row

NO_PROBES = np.zeros(2, dtype=bool)
STATES = ("ok", "bad")


def random_laws(rng, actions, states=3, reports=4):
    return Laws(
        *(
            rng.dirichlet(np.ones(size), shape)
            for size, shape in ((states, ()), (states, (actions, states)), (reports, (actions, states)))
        )
    )


def packed(episodes):
    starts = np.cumsum([0, *map(len, episodes)])[:-1]
    return distinct_episodes(np.concatenate(episodes), starts)


def random_episodes(rng, count, actions, labelled):
    """Ragged, with some reports missing, and some labels that agree from step to step."""
    episodes = []
    for length in rng.integers(1, 5, size=count):
        path = np.where(rng.random(length + 1) < labelled, rng.integers(3, size=length + 1), UNKNOWN)
        before = np.where(rng.random(length) < 0.5, path[:-1], UNKNOWN)
        after = np.where(rng.random(length) < 0.5, path[1:], UNKNOWN)
        reports = rng.integers(-1 if labelled else 0, 4, size=length)
        episodes.append(np.column_stack([rng.integers(actions, size=length), reports, before, after]))
    return episodes


def by_enumeration(episode, laws):
    total = 0
    for path in product(range(3), repeat=len(episode) + 1):
        chance = laws.initial[path[0]] if episode[0, 2] == UNKNOWN else 1
        for (action, report, before, after), k, j in zip(episode, path, path[1:], strict=False):
            chance *= laws.transitions[action, k, j] * (before in (UNKNOWN, k)) * (after in (UNKNOWN, j))
            chance *= 1 if report == UNKNOWN else laws.observations[action, j, report]
        total += chance
    return np.log(total)


def loop_records(episodes, labelled, passes=(0.9, 0.2), seed=0):
    """Images are evaluated and resampled at random. People label the first episodes."""
    rng, records = np.random.default_rng(seed), []
    for episode in range(episodes):
        state = rng.integers(2)
        for step in range(4):
            action = ("evaluate", "resample")[rng.integers(2)]
            after = state if action == "evaluate" else int(rng.random() > (0.9, 0.5)[state])
            record = {"episode_id": episode, "step": step, "action": action}
            record["report"] = "pass" if rng.random() < passes[after] else "fail"
            if episode < labelled:
                record |= {
                    "failure_label": STATES[state],
                    "next_label": STATES[after],
                    "label_source": "injection",
                }
            records.append(record | {"synthetic_or_real": "real"})
            state = after
    return records


def statuses(model):
    return {r["identification"] for r in model["observation_rows"] + model["transition_rows"]}


def test_the_likelihood_and_an_update_agree_with_hmmlearn_on_one_action():
    hmm = pytest.importorskip("hmmlearn.hmm")
    rng = np.random.default_rng(0)
    laws, episodes = random_laws(rng, 1), random_episodes(rng, 300, 1, labelled=0)
    theirs = hmm.CategoricalHMM(3, n_features=4, n_iter=1, init_params="")
    # Its first state is the one that gives the first report, and so comes after the first action.
    theirs.startprob_, theirs.transmat_ = laws.initial @ laws.transitions[0], laws.transitions[0]
    theirs.emissionprob_ = laws.observations[0]
    reports, lengths = np.concatenate(episodes)[:, 1:2], list(map(len, episodes))
    counts, log_likelihood = expect(list(batches_of(packed(episodes), 50)), laws)
    assert log_likelihood == pytest.approx(theirs.score(reports, lengths), rel=1e-10)
    updated = maximise(counts, NO_PROBES[:1]).observations[0]
    assert updated == pytest.approx(theirs.fit(reports, lengths).emissionprob_)


def test_labels_and_actions_enter_the_likelihood_and_its_slopes_as_enumeration_says():
    rng = np.random.default_rng(1)
    laws, episodes = random_laws(rng, 2), random_episodes(rng, 25, 2, labelled=0.5)
    (batch,) = batches_of(packed(episodes))
    counts, log_likelihood = expect([batch], laws)
    assert log_likelihood == pytest.approx(sum(by_enumeration(episode, laws) for episode in episodes))
    for name, place in (("initial", 1), ("transitions", (1, 0, 2)), ("observations", (0, 2, 3))):
        table = getattr(laws, name).copy()
        table[place] += 1e-7
        slope = (
            sum(by_enumeration(e, replace(laws, **{name: table})) for e in episodes) - log_likelihood
        ) / 1e-7
        assert np.tensordot(batch.weights, getattr(batch.slopes(laws), name), 1)[place] == pytest.approx(
            slope, rel=1e-3
        )
        assert getattr(counts, name)[place] == pytest.approx(slope * table[place], rel=1e-3)


def test_the_likelihood_never_falls():
    rng = np.random.default_rng(2)
    batches = list(batches_of(packed(random_episodes(rng, 200, 2, labelled=0.2))))
    run = climb(batches, random_laws(rng, 2), NO_PROBES, 30, lambda _: None)
    assert np.diff(run.log_likelihoods).min() > 0 and not run.converged


def test_standard_errors_are_binomial_with_labels_and_huge_without_rank():
    laws = Laws(np.full(2, 0.5), np.array([np.eye(2)]), np.array([[[0.8, 0.2], [0.3, 0.7]]]))

    def errors(labels):
        counts = {(0, 0): 320, (0, 1): 80, (1, 0): 120, (1, 1): 280}
        steps = [[[0, y, *[k if labels else UNKNOWN] * 2]] for (k, y), n in counts.items() for _ in range(n)]
        return score_fit(packed(np.array(steps)), laws, np.array([True])).errors["observation"][0]

    assert errors(labels=True) == pytest.approx(np.sqrt(np.array([0.16, 0.21]) / 400), rel=0.01)
    assert errors(labels=False).min() > 1


@pytest.mark.slow
def test_a_few_anchors_let_unlabelled_episodes_identify_the_rows(gvss):
    gvss.configure(PROBE)
    direct = model_of(gvss, loop_records(2500, labelled=6))
    (model,) = fit(gvss, "--latent")
    assert statuses(model) == {"latent_inferred"} and model["latent"]["converged"]
    mended = row(model, "bad", "resample", "transition")
    assert mended["estimate"]["ok"] == pytest.approx(0.5, abs=0.06)
    assert row(model, "bad")["estimate"]["pass"] == pytest.approx(0.2, abs=0.04)
    # Expected counts never narrow an interval.
    assert mended["interval"] == row(direct, "bad", "resample", "transition")["interval"]
    assert not fit(gvss, "--latent")[0]["is_new"]
    assert "latent_rows" in gvss("control", model["id"], "--format", "json", code=0).warnings

    (hurried,) = fit(gvss, "--latent", "--iterations", 2)
    assert "not_converged" in hurried["warnings"] and "latent_inferred" not in statuses(hurried)


@pytest.mark.slow
def test_n1_states_with_the_same_reports_are_not_inferred(gvss):
    gvss.configure(PROBE)
    model = model_of(gvss, loop_records(2500, labelled=6, passes=(0.6, 0.6)), "--latent", "--restarts", 3)
    assert "latent_inferred" not in statuses(model)


def test_states_that_no_independent_label_names_are_not_inferred(gvss):
    gvss.configure(PROBE)
    guessed = [r | {"label_source": "model"} for r in loop_records(1000, labelled=1000)]
    model = model_of(gvss, guessed, "--latent", "--restarts", 2)
    assert statuses(model) == {"unidentified"} and "unanchored_states" in model["warnings"]


def test_an_injected_episode_stays_whole_and_a_contradictory_one_is_left_out(gvss):
    gvss.configure(PROBE)

    def episode(name, *labels):
        step = {"episode_id": name, "action": "evaluate", "report": "pass"}
        return [
            step | ({"failure_label": label, "label_source": "injection"} if label else {})
            for label in labels
        ]

    gvss.ingest(episode("whole", "ok", None, None) + episode("torn", "ok", None, "bad"))
    (model,) = fit(gvss, "--latent")
    assert model["excluded"] == {"contradictory_episode": 3}
    assert row(model, "ok")["expected_count"] == pytest.approx(3)


def test_a_state_that_no_label_names_is_not_folded_into_the_others(gvss):
    """A third of the images always give a third report, and nobody labelled one."""
    gvss.configure(PROBE)
    odd = [r | {"episode_id": f"odd{r['episode_id']}"} for r in loop_records(700, 0, (0.2, 0.2), seed=1)]
    odd = [r | {"report": "blank"} if r["report"] == "fail" else r for r in odd]
    model = model_of(gvss, loop_records(1400, labelled=6) + odd, "--latent", "--restarts", 2)
    assert "state_missing" in model["warnings"] and "latent_inferred" not in statuses(model)


def test_an_evaluator_that_repeats_itself_is_not_inferred_to_be_perfect(gvss):
    gvss.configure(PROBE)
    records = loop_records(1500, labelled=12, passes=(0.7, 0.3))
    for before, record in pairwise(records):
        if record["step"] and record["action"] == "evaluate":
            record["report"] = before["report"]
    model = model_of(gvss, records, "--latent", "--restarts", 2)
    assert "latent_contradicted" in model["warnings"] and "latent_inferred" not in statuses(model)


@pytest.mark.slow
def test_a_right_model_is_rarely_thought_to_misfit():
    rng, search = np.random.default_rng(0), LatentSearch(restarts=1)
    loop = Loop(np.array([np.eye(2), [[0.9, 0.1], [0.5, 0.5]]]), np.array([[[0.9, 0.1], [0.2, 0.8]]] * 2))
    for _ in range(12):
        state, steps = rng.integers(2, size=1000), []
        for action in rng.integers(2, size=(3, 1000)):
            after, report = loop.step(rng, action, state)
            steps.append(np.column_stack([action, report, state, after]))
            state = after
        episodes = np.stack(steps, axis=1)
        episodes[10:, :, 2:] = UNKNOWN
        found = fit_latent(packed(episodes), 2, 2, np.array([True, False]), search, 0.05)
        assert found.best.converged and not (found.lacks_a_state or found.contradicts_labels)
