fn main() {
    napi_build::setup();

    // napi's macros write the addon's types to this folder, for scripts/build.mjs. If that script set the variable,
    // it and a plain cargo command would each make the other compile the crate again. `napi build` sets its own.
    if std::env::var_os("NAPI_TYPE_DEF_TMP_FOLDER").is_none() {
        let folder = std::env::var("OUT_DIR").expect("cargo sets it");
        println!("cargo::rustc-env=NAPI_TYPE_DEF_TMP_FOLDER={folder}");
    }
}
