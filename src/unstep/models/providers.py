"""The providers that a model's name can start with. Imports nothing heavy."""

from typing import Literal, NamedTuple

ProtocolName = Literal["chat", "messages", "responses"]


class Provider(NamedTuple):
    """A service or a program that serves models."""

    id: str
    title: str
    base_url: str = ""
    protocol: ProtocolName = "chat"
    key_variables: tuple[str, ...] = ()
    address_variable: str = ""
    key_page: str = ""
    default_model: str = ""  # empty means the first one that the server lists
    families: tuple[str, ...] = ()  # how its models' names start
    prices_id: str = ""  # its id in genai-prices
    start_hint: str = ""

    @property
    def hosted(self) -> bool:
        return bool(self.key_variables)


# In the order in which one is picked when no model is named.
HOSTED = (
    Provider(
        "anthropic",
        "Anthropic",
        "https://api.anthropic.com/v1",
        protocol="messages",
        key_variables=("ANTHROPIC_API_KEY",),
        address_variable="ANTHROPIC_BASE_URL",
        key_page="https://platform.claude.com/settings/keys",
        default_model="claude-sonnet-5-5",
        families=("claude-",),
        prices_id="anthropic",
    ),
    Provider(
        "openai",
        "OpenAI",
        "https://api.openai.com/v1",
        protocol="responses",
        key_variables=("OPENAI_API_KEY",),
        address_variable="OPENAI_BASE_URL",
        key_page="https://platform.openai.com/api-keys",
        default_model="gpt-6.2-sol",
        families=("gpt-", "o1", "o3", "o4"),
        prices_id="openai",
    ),
    Provider(
        "openrouter",
        "OpenRouter",
        "https://openrouter.ai/api/v1",
        key_variables=("OPENROUTER_API_KEY",),
        key_page="https://openrouter.ai/settings/keys",
        default_model="anthropic/claude-sonnet-5.5",
        prices_id="openrouter",
    ),
    Provider(
        "gemini",
        "Gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        key_page="https://aistudio.google.com/apikey",
        default_model="gemini-3.8-flash",
        families=("gemini-",),
        prices_id="google",
    ),
    Provider(
        "deepseek",
        "DeepSeek",
        "https://api.deepseek.com/v1",
        key_variables=("DEEPSEEK_API_KEY",),
        key_page="https://platform.deepseek.com/api_keys",
        default_model="deepseek-flash",
        families=("deepseek-",),
        prices_id="deepseek",
    ),
)

OLLAMA = Provider(
    "ollama",
    "Ollama",
    "http://127.0.0.1:11434/v1",
    address_variable="OLLAMA_HOST",
    start_hint="Start it with `ollama serve`",
)
LM_STUDIO = Provider("lmstudio", "LM Studio", "http://127.0.0.1:1234/v1", start_hint="Start it with `lms server start`")
LLAMA_CPP = Provider(
    "llamacpp", "llama.cpp", "http://127.0.0.1:8080/v1", start_hint="Start it with `llama-server --jinja -m FILE`"
)
VLLM = Provider("vllm", "vLLM", "http://127.0.0.1:8000/v1", start_hint="Start it with `vllm serve MODEL`")
LOCAL = Provider("local", "The local model server")
CUSTOM = Provider("custom", "The server")

PROVIDERS = {provider.id: provider for provider in (*HOSTED, OLLAMA, LM_STUDIO, LLAMA_CPP, VLLM, LOCAL, CUSTOM)}


def split_name(name: str) -> tuple[Provider | None, str]:
    """The provider that a name starts with, if any, and the rest."""
    head, _, rest = name.partition("/")
    provider = PROVIDERS.get(head.lower())
    return (provider, rest) if provider else (None, name)
