//! Keeps the state's files readable by their owner only: baselines describe the user's data.

use std::{
    fs::{DirBuilder, File},
    io,
    path::Path,
};

/// Makes the folder if need be. One that has other files in it is the user's, and is left as it is.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    if folder.read_dir()?.next().is_none() {
        std::fs::write(folder.join(".gitignore"), "*\n")?;
    }
    Ok(())
}

/// Opens a file for writing, and makes it if need be.
pub fn open(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(false).open(path)
}

/// Takes others' access away from each file of the folder whose name `is_ours` accepts.
#[cfg(unix)]
pub fn restrict(folder: &Path, is_ours: impl Fn(&str) -> bool) -> io::Result<()> {
    use std::{fs::Permissions, os::unix::fs::PermissionsExt};

    for entry in folder.read_dir()? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // Another process may have just removed SQLite's log.
        let mode = is_ours(&name)
            .then(|| path.metadata().ok())
            .flatten()
            .map(|about| about.permissions().mode());
        if let Some(mode) = mode.filter(|mode| mode & 0o077 != 0)
            && let Err(error) =
                std::fs::set_permissions(&path, Permissions::from_mode(mode & 0o700))
        {
            tracing::warn!(
                "others can read {}, and that cannot be changed: {error}",
                path.display()
            );
        }
    }
    Ok(())
}

#[cfg(not(unix))]
pub fn restrict(_: &Path, _: impl Fn(&str) -> bool) -> io::Result<()> {
    Ok(())
}
