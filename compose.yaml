# MantisClaw with Ollama. docs/install.md says how to start it.
name: mantisclaw

services:
  agent:
    build: .
    init: true
    restart: unless-stopped
    stop_grace_period: 20s
    depends_on:
      pull: { condition: service_completed_successfully }
    environment:
      MANTISCLAW_API_KEY: ${MANTISCLAW_API_KEY:?put 24 or more random characters in .env, as from `openssl rand -hex 24`}
      MANTISCLAW_LLM_BACKEND: ollama
      MANTISCLAW_LLM_BASE_URL: http://ollama:11434
      MANTISCLAW_LLM_MODEL: ${MODEL:-qwen3:4b}
      TZ: ${TZ:-UTC}
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["agent:/agent", "models:/models"]

  ollama:
    image: ollama/ollama
    restart: unless-stopped
    volumes: ["ollama:/root/.ollama"]
    healthcheck:
      test: [CMD, ollama, list]
      interval: 10s
      retries: 6

  # Downloads the model unless it is there, so that a later start needs no network.
  pull:
    image: ollama/ollama
    entrypoint: [sh, -c, 'ollama show "$$MODEL" >/dev/null 2>&1 || ollama pull "$$MODEL"']
    environment:
      OLLAMA_HOST: http://ollama:11434
      MODEL: ${MODEL:-qwen3:4b}
    depends_on:
      ollama: { condition: service_healthy }

volumes:
  agent:
  models:
  ollama:
