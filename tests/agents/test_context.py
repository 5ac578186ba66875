from tests.agents.fakes import FakeEvaluator, kernel, played
from tests.agents.server import Say
from warpboard.agents import context
from warpboard.agents.episode import recall


async def test_old_results_give_way_first_and_then_superseded_kernels(serve):
    profiles = [{"kernel_code": kernel(time, padding=300)} for time in (1, 2)]
    turns = [Say(calls=[("profile_kernel", one)]) for one in (*profiles, {"kernel_id": "k2"})]
    evaluator = FakeEvaluator(report="counter " * 500)
    log = await played(serve(turns).settings("chat"), evaluator=evaluator, tier="all", max_turns=3)
    episode, _ = recall(log.events()[0], log.events())

    def whole_parts(conversation):
        results = [len(turn.feedback.results[0].text) > 1000 for turn in conversation.turns]
        kernels = ["padding" in turn.reply.calls[0].arguments for turn in conversation.turns[:2]]
        return results, kernels, conversation.trimmed

    versions = context.versions(episode, None)
    assert list(map(whole_parts, versions)) == [
        ([True, True, True], [True, True], False),
        ([False, False, True], [True, True], True),
        ([False, False, True], [False, True], True),
    ]
    assert context.versions(episode, context.tokens_in(versions[0]) - 1) == versions[1:]
    assert context.versions(episode, 1) == versions[2:]
