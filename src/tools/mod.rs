//! The built-in tools.

mod agenda;
mod analysis;
mod body;
mod code;
mod computer;
mod control;
mod knowledge;
mod memory;
mod models;
mod organise;
mod project;
mod read;
mod shared;
mod skills;
mod undo;
mod web;
mod write;

use crate::registry::{CallError, Toolbox};

pub fn builtin() -> Toolbox {
    Toolbox::default()
        .with::<read::ReadFile>()
        .with::<read::ListDir>()
        .with::<write::WriteFile>()
        .with::<write::AppendFile>()
        .with::<write::EditFile>()
        .with::<memory::QueryMemory>()
        .with::<memory::LoadContextAgenda>()
        .with::<memory::LoadContextQuery>()
        .with::<control::Finish>()
        .with::<control::Notify>()
        .with::<control::LoadTools>()
        .with::<control::CheckDone>()
        .with::<organise::SearchFiles>()
        .with::<organise::MoveFile>()
        .with::<organise::DeleteFile>()
        .with::<body::WorkspaceStatus>()
        .with::<body::LoadContextAlways>()
        .with::<body::LogDiary>()
        .with::<knowledge::Remember>()
        .with::<knowledge::ReadGuidelines>()
        .with::<knowledge::ListWhitepapers>()
        .with::<knowledge::WriteWhitepaper>()
        .with::<knowledge::RecordScience>()
        .with::<project::ListProjects>()
        .with::<project::SwitchProject>()
        .with::<project::UpdateProject>()
        .with::<body::OpenWorkpaper>()
        .with::<body::NoteRun>()
        .with::<body::CloseWorkpaper>()
        .with::<body::Learn>()
        .with::<analysis::Analyze>()
        .with::<analysis::Summarize>()
        .with::<analysis::LoopMonitor>()
        .with::<analysis::TokenBudget>()
        .with::<models::ListModels>()
        .with::<models::SwitchModel>()
        .with::<skills::RunSkill>()
        .with::<skills::SaveSkill>()
        .with::<skills::SuggestSkills>()
        .with::<skills::SkillInstructs>()
        .with::<agenda::ScheduleWork>()
        .with::<agenda::Unschedule>()
        .with::<agenda::AskHuman>()
        .with::<code::Shell>()
        .with::<code::Python>()
        .with::<code::Node>()
        .with::<web::FetchUrl>()
        .with::<web::HttpRequest>()
        .with::<web::UseBrowser>()
        .with::<computer::Computer>()
        .with::<crate::mcp::CallMcp>()
        .with::<crate::mcp::ListMcp>()
        .with::<web::WebSearch>()
        .with::<web::GenerateImage>()
        .with::<shared::SharedGet>()
        .with::<shared::SharedSet>()
        .with::<shared::SharedDelete>()
        .with::<shared::SearchKnowledge>()
        .with::<shared::ShareKnowledge>()
        .with::<undo::Undo>()
        .with::<undo::Restore>()
}

fn fail<T>(cause: impl Into<String>) -> Result<T, CallError> {
    Err(CallError::Failed(cause.into()))
}
