# MantisClaw's settings. config/local.yaml overrides them, then MANTISCLAW_* variables, then flags.
# A length of time is seconds, or 200ms, 5m, 12h. Secrets go into .env.

runtime:
  heartbeat_interval: 60    # between ticks; a tick calls no model
  idle_skip_after: 3        # the same plan this many times counts as stuck
  max_retries: 3
  max_rounds: 20            # of plan, execute and observe in one run
  session_timeout: 1h       # of quiet, after which the workpaper is closed
  timezone: null            # such as Europe/Berlin; null is the system's
  settle: 300ms             # how long a changed file must be still
  identity_settle: 5s       # the same for identity/, so that a half-typed order does not run

reflection:
  max_retries: 2
  cooldown_ticks: 3

llm:
  backend: auto             # or lmstudio, ollama, llamacpp, embedded, openai, anthropic, gemini, bedrock,
                            # mistral, openrouter, groq, together, deepseek, huggingface, compatible
  model: null
  base_url: null            # such as http://localhost:1234/v1
  api_keys: []              # names of variables in .env, never the keys; default: the vendor's usual one
  max_tokens: 4096
  context_window: null      # null asks the server
  price: null               # of a million tokens, such as {input: 3, output: 15}; null is unknown
  fallback: []              # further blocks like this one, tried in order while it is down

budget:                     # in tokens
  tokens_per_day: 2000000
  tokens_per_run: 200000
  chat_reserve: null        # what background work leaves of the day; null is a tenth
  cost_per_day: null        # these two in the money of llm.price
  cost_per_run: null
  planner: 2000
  analyze: 300
  summarize: 200

security:
  permission_level: 2       # without asking, 1 reads, 2 also writes, 3 also reaches outside

memory:
  embeddings: auto          # search by meaning, once `memory reindex` has downloaded its model; or off, or a model

tools:
  filesystem:
    allowed_paths: [./WORKSPACE]
    read_only_paths: []

voice:
  language: null            # such as en; null tells it by ear
  stt:
    model: null             # a Whisper model; null is openai/whisper-tiny
    base_url: null          # or a server with OpenAI's audio routes
  tts:
    backend: auto           # the browser's own voice, else Piper; or piper, system, endpoint

channels:                   # `mantisclaw channel add telegram` sets one up
  telegram: { account: null }
  discord: { account: null }
  slack: { account: null }

dashboard:
  host: 127.0.0.1           # any other machine needs MANTISCLAW_API_KEY in .env
  port: 8080
  allowed_hosts: []         # further names that it is reached by, as behind a reverse proxy
  allowed_origins: []
  tls: null                 # { cert: fullchain.pem, key: privkey.pem }
