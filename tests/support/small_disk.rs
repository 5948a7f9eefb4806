use std::{
    fs::{self, File},
    io,
    path::PathBuf,
    process::Command,
};

/// A tmpfs that can really be filled.
pub struct SmallDisk(pub PathBuf);

impl SmallDisk {
    pub fn mount(path: PathBuf, size: &str) -> Self {
        fs::create_dir(&path).unwrap();
        let mount = Command::new("mount")
            .args(["-t", "tmpfs", "-o", &format!("size={size}"), "tmpfs"])
            .arg(&path)
            .status();
        assert!(mount.unwrap().success(), "mounting needs root");
        Self(path)
    }

    /// Takes all that is left, and says how many bytes that was.
    pub fn fill(&self) -> u64 {
        let mut ballast = File::create(self.0.join("ballast")).unwrap();
        assert_eq!(
            io::copy(&mut io::repeat(1), &mut ballast).unwrap_err().kind(),
            io::ErrorKind::StorageFull
        );
        ballast.metadata().unwrap().len()
    }

    pub fn free(&self) {
        fs::remove_file(self.0.join("ballast")).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
        let _ = fs::remove_dir_all(self.0.parent().unwrap());
    }
}
