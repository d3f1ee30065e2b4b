//! The table of backends, and which model a name means.

use crate::home::settings::Llm;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "lowercase")]
pub enum Backend {
    Auto,
    LmStudio,
    Ollama,
    LlamaCpp,
    Embedded,
    OpenAi,
    Anthropic,
    Gemini,
    Bedrock,
    Mistral,
    OpenRouter,
    Groq,
    Together,
    DeepSeek,
    HuggingFace,
    Compatible,
}

impl Backend {
    /// Its usual address, and the variables that usually hold its key.
    fn row(self) -> (Option<&'static str>, &'static [&'static str]) {
        let (address, variables): (_, &[_]) = match self {
            Self::Auto | Self::Embedded | Self::Compatible => return (None, &[]),
            Self::LmStudio => ("http://127.0.0.1:1234/v1", &[]),
            Self::Ollama => ("http://127.0.0.1:11434", &[]),
            Self::LlamaCpp => ("http://127.0.0.1:8080/v1", &[]),
            Self::OpenAi => ("https://api.openai.com/v1", &["OPENAI_API_KEY"]),
            Self::Anthropic => ("https://api.anthropic.com", &["ANTHROPIC_API_KEY"]),
            Self::Gemini => ("https://generativelanguage.googleapis.com/v1beta/openai", &["GEMINI_API_KEY"]),
            Self::Bedrock => ("https://bedrock-runtime.{region}.amazonaws.com", &["AWS_BEARER_TOKEN_BEDROCK"]),
            Self::Mistral => ("https://api.mistral.ai/v1", &["MISTRAL_API_KEY"]),
            Self::OpenRouter => ("https://openrouter.ai/api/v1", &["OPENROUTER_API_KEY"]),
            Self::Groq => ("https://api.groq.com/openai/v1", &["GROQ_API_KEY"]),
            Self::Together => ("https://api.together.ai/v1", &["TOGETHER_API_KEY"]),
            Self::DeepSeek => ("https://api.deepseek.com/v1", &["DEEPSEEK_API_KEY"]),
            Self::HuggingFace => ("https://router.huggingface.co/v1", &["HF_TOKEN"]),
        };
        (Some(address), variables)
    }

    pub fn address(self) -> Option<&'static str> {
        self.row().0
    }

    pub fn key_variables(self) -> &'static [&'static str] {
        self.row().1
    }

    pub fn is_cloud(self) -> bool {
        !self.key_variables().is_empty()
    }

    /// Whether its own models have names that start like `other`'s, as `openai/gpt-oss-20b` does.
    fn hosts(self, other: Self) -> bool {
        match other {
            Self::OpenAi | Self::DeepSeek => matches!(
                self,
                Self::Auto
                    | Self::LmStudio
                    | Self::Compatible
                    | Self::OpenRouter
                    | Self::Groq
                    | Self::Together
                    | Self::HuggingFace
            ),
            Self::Anthropic => matches!(self, Self::Compatible | Self::OpenRouter),
            Self::OpenRouter => self == other,
            _ => false,
        }
    }
}

impl Llm {
    /// How many of a run's children may ask it at once. A model on one's own machine only gets slower for more.
    pub fn width(&self) -> usize {
        self.parallel.unwrap_or(if self.backend.is_cloud() || self.backend == Backend::Compatible { 4 } else { 1 })
    }

    /// This block, then its fallbacks.
    pub fn chain(&self) -> impl Iterator<Item = &Self> + Clone {
        std::iter::once(self).chain(&self.fallback)
    }

    /// The variables that hold its keys.
    pub fn key_variables(&self) -> Vec<&str> {
        if self.api_keys.is_empty() {
            return self.backend.key_variables().into();
        }
        self.api_keys.iter().map(String::as_str).collect()
    }

    /// The block that `name` means: one of the chain, a local backend, `backend/model`, or a model on this backend.
    pub fn named(&self, name: &str) -> Self {
        let known = |block: &&Self| [&block.name, &block.model].iter().any(|own| own.as_deref() == Some(name));
        if let Some(block) = self.chain().find(known) {
            return block.clone();
        }
        let (prefix, model) = name.split_once('/').map_or((name, None), |(prefix, model)| (prefix, Some(model)));
        let meant = |backend: &Backend| match model {
            // Ollama has a model called mistral.
            None => !backend.is_cloud(),
            Some(model) => {
                model.contains('/')
                    || !self.backend.hosts(*backend)
                    || self.fallback.iter().any(|block| block.backend == *backend)
            }
        };
        match prefix.parse().ok().filter(meant) {
            Some(backend) => self.on(backend, model.filter(|model| !model.is_empty())),
            None => self.on(self.backend, Some(name)),
        }
    }

    /// A block for `model` there. An address, a key or a header carries over only from a block of the same backend.
    pub fn on(&self, backend: Backend, model: Option<&str>) -> Self {
        let mut blocks = self.chain().filter(|block| block.backend == backend);
        if let Some(block) = blocks.clone().find(|block| block.model.as_deref() == model) {
            return block.clone();
        }
        Self {
            backend,
            model: model.map(Into::into),
            name: None,
            price: None,
            ..blocks.next().cloned().unwrap_or_default()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_name_means_a_block_a_backend_or_a_model_here() {
        let spare = json!({"name": "spare", "backend": "groq", "model": "big", "api_keys": ["SPARE"]});
        let llm = Llm::try_from(json!({"backend": "lmstudio", "api_keys": ["HOME"], "fallback": [spare]})).unwrap();
        for (name, meant) in [
            ("spare", "groq big SPARE"),
            ("groq/small", "groq small SPARE"),
            ("anthropic/claude", "anthropic claude ANTHROPIC_API_KEY"),
            ("openrouter/openai/gpt", "openrouter openai/gpt OPENROUTER_API_KEY"),
            ("openai/gpt-oss-20b", "lmstudio openai/gpt-oss-20b HOME"),
            ("mistral", "lmstudio mistral HOME"),
            ("embedded", "embedded  "),
        ] {
            let block = llm.named(name);
            let (model, keys) = (block.model.as_deref().unwrap_or_default(), block.key_variables().concat());
            assert_eq!(format!("{} {model} {keys}", block.backend), meant);
        }
    }
}
