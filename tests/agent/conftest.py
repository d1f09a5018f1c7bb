from tests.support.project import closing_sessions as project

__all__ = ["project"]
