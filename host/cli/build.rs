fn main() {
    // The SDKs are embedded, and the compiler wouldn't notice a new file.
    println!("cargo::rerun-if-changed=../../sdk");
}
