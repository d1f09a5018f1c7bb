from tests.support.model import call, say
from tests.tui.driver import ENTER


def test_the_models_question_is_answered_by_a_choice_or_in_words(project, start):
    question = call("ask_user", question="Which database?", options=["SQLite", "Postgres"])
    project.model.script = [question, say("First."), question, say("Second.")]
    agent = start().enter("set it up", "Something else")
    agent.select("Postgres").press(ENTER).see("1 ask_user Which database? › Postgres").see("First.")
    assert project.model.last_result() == "The user answered: Postgres"

    agent.enter("again", "Something else").select("Something else").press(ENTER).see("Enter done")
    agent.enter("DuckDB", "Second.")
    assert project.model.last_result() == "The user answered: DuckDB"


def test_a_long_question_and_the_selected_answer_are_shown_whole_in_a_narrow_window(project, start):
    question = "The changelog has two unreleased sections. Which of them should the note go in?"
    answer = "The one for the next minor release, because the change alters what is printed"
    project.model.script = [call("ask_user", question=question, options=["The first", answer])]

    agent = start(columns=50).enter("note it", "Something else").select("next minor").see(answer)

    assert question in agent.words


def test_a_message_that_is_being_typed_does_not_answer_the_question(project, start):
    project.model.script = [call("ask_user", question="Which database?", options=["SQLite", "Postgres"])]
    agent = start().enter("set it up", "Something else")

    agent.press("use port 1 for it", ENTER).drafts("use port 1 for it").select("Postgres").press(ENTER).see("Done.")

    assert project.model.last_result() == "The user answered: Postgres"
