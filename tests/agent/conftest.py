import pytest


@pytest.fixture
async def project(project):
    yield project
    for session in project.sessions:
        await session.close()
