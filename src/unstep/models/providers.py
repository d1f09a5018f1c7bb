"""The providers that a model's name can start with."""

from collections.abc import Mapping
from typing import NamedTuple

from unstep.config.settings import ModelSettings, ProviderSettings
from unstep.core.options import ProtocolName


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
    searches: bool = False  # it has a web search tool of its own
    # From the settings:
    address: str = ""
    key_command: str = ""
    headers: tuple[tuple[str, str], ...] = ()
    models: tuple[tuple[str, ModelSettings], ...] = ()

    @property
    def built_in(self) -> "Provider":
        """As it is without the settings. One of the user's own is a custom server."""
        return PROVIDERS.get(self.id, CUSTOM)

    @property
    def hosted(self) -> bool:
        return bool(self.key_page)


Providers = Mapping[str, Provider]


# Gateways such as LiteLLM start their own models' names with these words, so at a base URL they are no prefix.
PRESETS = (
    Provider(
        "groq",
        "Groq",
        "https://api.groq.com/openai/v1",
        key_variables=("GROQ_API_KEY",),
        key_page="https://console.groq.com/keys",
        default_model="openai/gpt-oss-120b",
        prices_id="groq",
    ),
    Provider(
        "xai",
        "xAI",
        "https://api.x.ai/v1",
        key_variables=("XAI_API_KEY",),
        key_page="https://console.x.ai",
        default_model="grok-4.7",
        families=("grok-",),
        prices_id="x-ai",
    ),
    Provider(
        "mistral",
        "Mistral",
        "https://api.mistral.ai/v1",
        key_variables=("MISTRAL_API_KEY",),
        key_page="https://console.mistral.ai/api-keys",
        default_model="mistral-medium-latest",
        prices_id="mistral",
    ),
    Provider(
        "moonshot",
        "Moonshot",
        "https://api.moonshot.ai/v1",
        key_variables=("MOONSHOT_API_KEY",),
        key_page="https://platform.moonshot.ai/console/api-keys",
        default_model="kimi-k3",
        prices_id="moonshotai",
    ),
    Provider(
        "zai",
        "Z.ai",
        "https://api.z.ai/api/paas/v4",
        key_variables=("ZAI_API_KEY",),
        key_page="https://z.ai/manage-apikey/apikey-list",
        default_model="glm-5.3",
        prices_id="zai",
    ),
    Provider(
        "together",
        "Together",
        "https://api.together.ai/v1",
        key_variables=("TOGETHER_API_KEY",),
        key_page="https://api.together.ai/settings/api-keys",
        default_model="moonshotai/Kimi-K3",
        prices_id="together",
    ),
    Provider(
        "cerebras",
        "Cerebras",
        "https://api.cerebras.ai/v1",
        key_variables=("CEREBRAS_API_KEY",),
        key_page="https://cloud.cerebras.ai",
        default_model="gpt-oss-120b",
        prices_id="cerebras",
    ),
)

# In the order in which one is picked when no model is named.
HOSTED = (
    Provider(
        "anthropic",
        "Anthropic",
        "https://api.anthropic.com/v1",
        protocol="messages",
        key_variables=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        address_variable="ANTHROPIC_BASE_URL",
        key_page="https://platform.claude.com/settings/keys",
        default_model="claude-sonnet-5-5",
        families=("claude-",),
        prices_id="anthropic",
        searches=True,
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
        searches=True,
    ),
    Provider(
        "openrouter",
        "OpenRouter",
        "https://openrouter.ai/api/v1",
        key_variables=("OPENROUTER_API_KEY",),
        key_page="https://openrouter.ai/settings/keys",
        default_model="anthropic/claude-sonnet-5.5",
        prices_id="openrouter",
        searches=True,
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
    *PRESETS,
)

# Their addresses and protocols depend on the account and the model: see clouds.py.
BEDROCK = Provider(
    "bedrock",
    "Amazon Bedrock",
    protocol="responses",
    key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
    address_variable="ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
    key_page="https://console.aws.amazon.com/bedrock",
    default_model="anthropic.claude-sonnet-5-5",
    prices_id="aws",
)
VERTEX = Provider(
    "vertex",
    "Vertex AI",
    address_variable="ANTHROPIC_VERTEX_BASE_URL",
    key_page="https://console.cloud.google.com/apis/credentials",
    default_model="claude-sonnet-5-5",
    prices_id="google",
)
AZURE = Provider(
    "azure",
    "Azure",
    protocol="responses",
    key_variables=("AZURE_OPENAI_API_KEY",),
    address_variable="AZURE_OPENAI_ENDPOINT",
    key_page="https://ai.azure.com",
    prices_id="azure",
    searches=True,
)
CLOUDS = (BEDROCK, VERTEX, AZURE)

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

PROVIDERS: Providers = {
    provider.id: provider for provider in (*HOSTED, *CLOUDS, OLLAMA, LM_STUDIO, LLAMA_CPP, VLLM, LOCAL, CUSTOM)
}


def with_settings(settings: Mapping[str, ProviderSettings]) -> Providers:
    """The built-in providers, as the settings change them, and then the user's own."""
    providers = dict(PROVIDERS)
    for name, given in settings.items():
        base = PROVIDERS.get(name) or Provider(name, name)
        providers[name] = base._replace(
            protocol=given.protocol or base.protocol,
            key_variables=(given.key_env,) if given.key_env else base.key_variables,
            address=given.base_url or "",
            key_command=given.key_command or "",
            headers=tuple(given.headers.items()),
            models=tuple(given.models.items()),
        )
    return providers


def split_name(name: str, providers: Providers = PROVIDERS) -> tuple[Provider | None, str]:
    """The provider that a name starts with, if any, and the rest."""
    head, _, rest = name.partition("/")
    provider = providers.get(head.lower())
    return (provider, rest) if provider else (None, name)
