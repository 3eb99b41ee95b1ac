//! NuGet, through `dotnet`.

use crate::environment::catalog::Language;
use crate::environment::files::Folder;
use crate::environment::manager::{Family, Manager};
use crate::environment::recipe::{Place, Recipe, frozen};
use crate::environment::registries::Registry;
use crate::environment::shell::{or_fail, quote};
use crate::fault::Fault;
use crate::variables;

pub(super) struct Dotnet;

const FAMILY: Family = Family {
    language: Language::Dotnet,
    registry: Registry::NuGet,
    lockfiles: &[
        "**/*.{sln,slnx,*proj,props}",
        "**/{packages.lock.json,global.json}",
        "**/[Nn]u[Gg]et.[Cc]onfig",
    ],
    covers: |outer, _| solution(outer).is_some(),
};

impl Manager for Dotnet {
    fn name(&self) -> &'static str {
        "dotnet"
    }

    fn family(&self) -> &'static Family {
        &FAMILY
    }

    fn marker(&self, folder: &Folder) -> Option<String> {
        let project = || folder.files().find(|file| !file.contains('/') && is_project(file));
        solution(folder).or_else(project).map(str::to_owned)
    }

    fn recipe(&self, Place { folder, .. }: &Place) -> Result<Recipe, Fault> {
        let target = self.marker(folder).unwrap_or_default();
        let restore = format!("dotnet restore {} --disable-build-servers", quote(&format!("./{target}")));
        let install = match folder.files().find(|file| file.ends_with("packages.lock.json")) {
            Some(lockfile) => frozen(&format!("{restore} --locked-mode"), folder, lockfile, "dotnet restore"),
            None => or_fail(&restore, &format!("cannot restore what {} lists", folder.shown(&target))),
        };
        let signs = ["Test.Sdk", "IsTestProject", "MSTest", "xunit", "NUnit", "TUnit"];
        let has_tests = folder.files().any(|file| is_project(file) && folder.mentions(file, &signs));
        Ok(Recipe {
            needs: vec!["dotnet"],
            install: vec![install],
            test: has_tests.then(|| format!("dotnet test {} --no-restore", quote(&format!("./{target}")))),
            variables: variables::of([
                ("DOTNET_CLI_TELEMETRY_OPTOUT", "1"),
                ("DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE", "1"),
                ("DOTNET_NOLOGO", "1"),
            ]),
            leftovers: vec!["obj/", "**/bin/Debug/", "**/bin/Release/", "TestResults/"],
            ..Recipe::default()
        })
    }

    fn commands(&self) -> &'static [&'static str] {
        &["dotnet build", "dotnet test"]
    }
}

fn solution<'a>(folder: &Folder<'a>) -> Option<&'a str> {
    folder.files().find(|file| !file.contains('/') && (file.ends_with(".sln") || file.ends_with(".slnx")))
}

fn is_project(file: &str) -> bool {
    [".csproj", ".fsproj", ".vbproj"].iter().any(|ending| file.ends_with(ending))
}
