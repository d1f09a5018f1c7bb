from tests.support.model import call, say
from tests.tui.driver import ENTER


def test_the_models_question_is_answered_by_a_choice_or_in_words(project, start):
    question = call("ask_user", question="Which database?", options=["SQLite", "Postgres"])
    project.model.script = [question, say("First."), question, say("Second.")]
    agent = start().enter("set it up", "Something else")
    agent.select("Postgres").press(ENTER).see("Which database? Postgres").see("First.")
    assert project.model.last_result() == "The user answered: Postgres"

    agent.enter("again", "Something else").select("Something else").press(ENTER).see("(optional)")
    agent.enter("DuckDB", "Second.")
    assert project.model.last_result() == "The user answered: DuckDB"
