//! Stable Rust cannot define a variadic function, so these do what a C compiler would: spill the
//! argument registers, describe them in a `va_list`, and pass its address as a third argument.

/// Exports `void name(int, const char*, ...)`, which calls `target(int, const char*, va_list)`.
macro_rules! variadic {
    ($name:ident => $target:ident) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(level: c_int, format: *const c_char) {
            // The frame: the list at 0, six integer registers at 32, eight vector ones at 80.
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!(
                "sub rsp, 216",
                "mov [rsp + 48], rdx",
                "mov [rsp + 56], rcx",
                "mov [rsp + 64], r8",
                "mov [rsp + 72], r9",
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
                r"movaps [rsp + 80 + 16 * \n], xmm\n",
                ".endr",
                "mov dword ptr [rsp], 16", // gp_offset, past the two named arguments
                "mov dword ptr [rsp + 4], 48", // fp_offset
                "lea rax, [rsp + 224]",
                "mov [rsp + 8], rax", // overflow_arg_area, above the return address
                "lea rax, [rsp + 32]",
                "mov [rsp + 16], rax", // reg_save_area
                "mov rdx, rsp",
                "call {}",
                "add rsp, 216",
                "ret",
                sym $target,
            );
            // The frame: its record at 0, the list at 16, eight vector registers at 48, and the
            // six integer ones that are left at 176.
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!(
                "stp x29, x30, [sp, #-224]!",
                "mov x29, sp",
                "stp q0, q1, [sp, #48]",
                "stp q2, q3, [sp, #80]",
                "stp q4, q5, [sp, #112]",
                "stp q6, q7, [sp, #144]",
                "stp x2, x3, [sp, #176]",
                "stp x4, x5, [sp, #192]",
                "stp x6, x7, [sp, #208]",
                "add x9, sp, #224",
                "stp x9, x9, [sp, #16]", // __stack and __gr_top
                "add x9, sp, #176",
                "str x9, [sp, #32]", // __vr_top
                "mov w9, #-48",
                "mov w10, #-128",
                "stp w9, w10, [sp, #40]", // __gr_offs and __vr_offs
                "add x2, sp, #16",
                "bl {}",
                "ldp x29, x30, [sp], #224",
                "ret",
                sym $target,
            );
        }
    };
}
